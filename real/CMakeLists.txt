ranksim_library(
  real
  journal/event_codec.cpp
  journal/timeline.cpp
  launch/channel.cpp
  launch/fault_board.cpp
  launch/job_environment.cpp
  launch/job_member.cpp
  launch/job_store.cpp
  launch/output_relay.cpp
  launch/rank_main.cpp
  launch/rank_process.cpp
  launch/striker.cpp
  launch/supervisor.cpp
  posix/descriptor.cpp
  posix/event_loop.cpp
  posix/socket_address.cpp
  posix/sockets.cpp
  real.cpp)
target_link_libraries(ranksim_real PUBLIC ranksim_core PRIVATE Threads::Threads)
target_sources(ranksim_real PRIVATE gpu/absent.cpp)
