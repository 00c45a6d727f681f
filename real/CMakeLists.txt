ranksim_library(real EXCEPT ^gpu/)
ranksim_unit(real sockets journal)
ranksim_unit(real launch LIGHT gpu real)
target_link_libraries(ranksim_real PUBLIC ranksim_core PRIVATE ranksim_posix Threads::Threads)

if(NOT RANKSIM_HAS_CUDA)
  target_sources(ranksim_real PRIVATE gpu/absent.cpp)
  return()
endif()

set(fatbin ${CMAKE_CURRENT_BINARY_DIR}/kernels.fatbin)
ranksim_nvcc(${fatbin} gpu/tasks/kernels.cu -fatbin)
set_source_files_properties(
  gpu/embedded_kernels.cpp PROPERTIES OBJECT_DEPENDS ${fatbin} COMPILE_DEFINITIONS
                                      RANKSIM_FATBIN="${fatbin}")
ranksim_sources(gpu_sources FROM gpu EXCEPT absent.cpp$)
target_sources(ranksim_real PRIVATE ${gpu_sources})
target_include_directories(ranksim_real SYSTEM PRIVATE ${RANKSIM_CUDA_INCLUDE_DIRS})
target_link_libraries(ranksim_real PRIVATE ${CMAKE_DL_LIBS})
