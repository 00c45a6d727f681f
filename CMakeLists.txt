cmake_minimum_required(VERSION 3.25)
project(
  ranksim
  VERSION 0.1.0
  DESCRIPTION "Deterministic simulation testing for distributed GPU training"
  LANGUAGES CXX)

option(RANKSIM_BUILD_TESTS "Build ranksim's own tests" ${PROJECT_IS_TOP_LEVEL})
option(RANKSIM_UNITY_BUILD "Compile each folder as one file, which is much faster" ON)
option(RANKSIM_WARNINGS_AS_ERRORS "Fail on a warning in ranksim's own code" OFF)

include(GNUInstallDirs)
include(cmake/Cuda.cmake)
include(cmake/Targets.cmake)

find_package(Boost 1.74 REQUIRED CONFIG COMPONENTS context fiber)
find_package(CLI11 REQUIRED)
find_package(Eigen3 3.4 REQUIRED NO_MODULE)
find_package(fmt 9 REQUIRED)
find_package(GTest REQUIRED)
find_package(hwy 1.0.3 REQUIRED)
find_package(nlohmann_json 3.11 REQUIRED)
find_package(Threads REQUIRED)
find_package(yaml-cpp 0.7 REQUIRED)
find_path(XXHASH_INCLUDE_DIR xxhash.h REQUIRED)

add_subdirectory(core)
add_subdirectory(emulator)
add_subdirectory(real)
add_subdirectory(harness)
add_subdirectory(scenarios)
add_subdirectory(python)
add_subdirectory(cli)

# What users link: rank programs, scenarios and workloads.
add_library(ranksim_all INTERFACE)
target_link_libraries(ranksim_all INTERFACE ranksim_scenarios)
ranksim_export(ranksim_all ranksim)

include(cmake/Package.cmake)

if(RANKSIM_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(bench)
endif()
