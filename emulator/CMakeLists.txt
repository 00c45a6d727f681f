ranksim_library(
  emulator
  emulator.cpp
  fibers/crash_reporter.cpp
  fibers/fiber.cpp
  fibers/stack_slab.cpp
  network/connection.cpp
  network/flow.cpp
  network/host.cpp
  network/listener.cpp
  network/network.cpp
  network/segment.cpp
  process.cpp
  scheduler/scheduler.cpp)
target_link_libraries(ranksim_emulator PUBLIC ranksim_core PRIVATE Boost::context Boost::fiber)
