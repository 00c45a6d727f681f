# One library under both names, in a folder of its own for LD_LIBRARY_PATH.
set(double_dir ${CMAKE_CURRENT_BINARY_DIR}/libraries)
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

set(on_the_double LD_LIBRARY_PATH=${double_dir})
set(discovery_options PROPERTIES ENVIRONMENT ${on_the_double})
ranksim_conformance(double ${on_the_double} --backend nccl --share-gpu)

# These run on a real GPU too.
ranksim_tests(gpu device_test.cpp)
add_dependencies(gpu_tests gpu_double)

ranksim_tests(double double_test.cpp failures_test.cpp ../real/verdicts_test.cpp)
target_link_libraries(double_tests PRIVATE gpu_double)
target_compile_definitions(double_tests PRIVATE RANKSIM_COMMAND="$<TARGET_FILE:ranksim>"
                                                RANKSIM_TESTED_BACKEND=nccl)
add_dependencies(double_tests ranksim)

add_executable(gpu_overhead ../../bench/gpu_overhead.cpp)
ranksim_compile_settings(gpu_overhead)
target_include_directories(gpu_overhead SYSTEM PRIVATE ${RANKSIM_CUDA_INCLUDE_DIRS})
target_link_libraries(gpu_overhead PRIVATE ranksim::ranksim fmt::fmt)
