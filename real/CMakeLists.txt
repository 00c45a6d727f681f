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
  launch/roll_call.cpp
  launch/striker.cpp
  launch/supervisor.cpp
  posix/child_process.cpp
  posix/descriptor.cpp
  posix/event_loop.cpp
  posix/interruption.cpp
  posix/socket_address.cpp
  posix/sockets.cpp
  real.cpp)
target_link_libraries(ranksim_real PUBLIC ranksim_core PRIVATE Threads::Threads)

if(NOT RANKSIM_HAS_CUDA)
  target_sources(ranksim_real PRIVATE gpu/absent.cpp)
  return()
endif()

set(fatbin ${CMAKE_CURRENT_BINARY_DIR}/kernels.fatbin)
ranksim_nvcc(${fatbin} gpu/tasks/kernels.cu -fatbin)
set_source_files_properties(
  gpu/embedded_kernels.cpp PROPERTIES OBJECT_DEPENDS ${fatbin} COMPILE_DEFINITIONS
                                      RANKSIM_FATBIN="${fatbin}")
target_sources(
  ranksim_real
  PRIVATE gpu/abort_pact.cpp
          gpu/cuda_device.cpp
          gpu/embedded_kernels.cpp
          gpu/gpu.cpp
          gpu/libraries.cpp
          gpu/nccl_backend.cpp
          gpu/nccl_comm.cpp
          gpu/nccl_communicator.cpp
          gpu/nccl_rank.cpp
          gpu/noticeboard.cpp
          gpu/plan.cpp)
target_include_directories(ranksim_real SYSTEM PRIVATE ${RANKSIM_CUDA_INCLUDE_DIRS})
target_link_libraries(ranksim_real PRIVATE ${CMAKE_DL_LIBS})
