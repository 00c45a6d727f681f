# One library under both names, in a folder of its own for LD_LIBRARY_PATH.
add_library(gpu_double SHARED double/comm.cpp double/driver.cpp double/exchange.cpp
                              double/kernels.cpp double/nccl.cpp double/wire.cpp)
ranksim_compile_settings(gpu_double)
target_compile_options(gpu_double PRIVATE $<$<CONFIG:Release>:-O1>)
target_include_directories(gpu_double SYSTEM PUBLIC ${RANKSIM_CUDA_INCLUDE_DIRS})
target_link_libraries(gpu_double PRIVATE ranksim_core)
target_link_options(gpu_double PRIVATE LINKER:--exclude-libs,ALL)
set_target_properties(gpu_double PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${double_dir})
file(MAKE_DIRECTORY ${double_dir})
foreach(name libcuda.so.1 libnccl.so.2)
  file(CREATE_LINK libgpu_double.so ${double_dir}/${name} SYMBOLIC)
endforeach()
