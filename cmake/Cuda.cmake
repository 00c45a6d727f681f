# Finds what the nccl backend is built with: nvcc for the kernels, and cuda.h and nccl.h for the
# rest. ranksim links neither library; a rank loads them.
set(RANKSIM_CUDA AUTO CACHE STRING "Build the nccl backend: ON, OFF, or AUTO for if it can be")
set(RANKSIM_CUDA_ARCHITECTURES 90 CACHE STRING
    "The GPUs to compile kernels for; the driver compiles them for any other, from sm_75 on")

set(RANKSIM_HAS_CUDA OFF)
if(NOT RANKSIM_CUDA)
  return()
endif()

find_package(CUDAToolkit 12 QUIET)
find_path(RANKSIM_NCCL_INCLUDE_DIR nccl.h HINTS ${CUDAToolkit_INCLUDE_DIRS} ${CUDAToolkit_ROOT}/include
                                                $ENV{CUDAToolkit_ROOT}/include)
if(NOT CUDAToolkit_FOUND OR NOT RANKSIM_NCCL_INCLUDE_DIR)
  if(NOT RANKSIM_CUDA STREQUAL "AUTO")
    message(FATAL_ERROR "RANKSIM_CUDA is on, but CUDA 12 or later, or nccl.h, was not found")
  endif()
  message(STATUS "No CUDA toolkit with nccl.h, so there will be no nccl backend")
  return()
endif()
set(RANKSIM_HAS_CUDA ON)
set(RANKSIM_CUDA_INCLUDE_DIRS ${CUDAToolkit_INCLUDE_DIRS} ${RANKSIM_NCCL_INCLUDE_DIR})

# Compiles one .cu file, with further flags. A fused multiply-add would change bits here too.
function(ranksim_nvcc output source)
  list(TRANSFORM RANKSIM_CUDA_ARCHITECTURES PREPEND -gencode=arch=compute_75,code=sm_
       OUTPUT_VARIABLE targets)
  add_custom_command(
    OUTPUT ${output}
    COMMAND
      ${CUDAToolkit_NVCC_EXECUTABLE} -std=c++20 -O3 -fmad=false --expt-relaxed-constexpr ${targets}
      -gencode=arch=compute_75,code=compute_75 -I${PROJECT_SOURCE_DIR}
      -I${PROJECT_SOURCE_DIR}/core/include $<$<BOOL:${RANKSIM_WARNINGS_AS_ERRORS}>:-Werror=all-warnings>
      -MD -MF ${output}.d ${ARGN} -o ${output} ${CMAKE_CURRENT_SOURCE_DIR}/${source}
    DEPENDS ${source}
    DEPFILE ${output}.d
    COMMENT "Building CUDA code ${source}"
    COMMAND_EXPAND_LISTS VERBATIM)
endfunction()
