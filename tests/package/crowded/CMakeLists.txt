# An outside project with settings and libraries of its own, which ranksim must leave as they are.
# It adds the folder RANKSIM_SOURCE if that is given, and else finds an install.
cmake_minimum_required(VERSION 3.25)
project(crowded LANGUAGES C CXX)

set(BUILD_SHARED_LIBS ON)
set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
add_compile_options(-Wall -Wextra -Wold-style-cast -Werror -ffast-math)

# GoogleTest without GoogleMock, from Debian's sources.
include(FetchContent)
set(BUILD_GMOCK OFF)
set(INSTALL_GTEST OFF)
FetchContent_Declare(googletest SOURCE_DIR /usr/src/googletest)
FetchContent_MakeAvailable(googletest)

# Stands for another release of fmt, which has none of the symbols that an installed ranksim calls.
add_library(fmt INTERFACE)
add_library(fmt::fmt ALIAS fmt)

find_package(Boost REQUIRED CONFIG COMPONENTS context)
set(own_boost "${Boost_LIBRARIES}")

if(RANKSIM_SOURCE)
  add_subdirectory(${RANKSIM_SOURCE} ranksim)
else()
  find_package(ranksim 999 QUIET)
  if(ranksim_FOUND)
    message(FATAL_ERROR "ranksim ${ranksim_VERSION} passes for a later release")
  endif()
  find_package(ranksim 0.0.1 REQUIRED)
  find_package(ranksim REQUIRED)
endif()
if(NOT Boost_LIBRARIES STREQUAL own_boost)
  message(FATAL_ERROR "ranksim changed Boost_LIBRARIES from ${own_boost} to ${Boost_LIBRARIES}")
endif()

# Targets with the names of ranksim's folders.
add_custom_target(bench)
add_library(core average.cpp)
target_link_libraries(core PUBLIC ranksim::ranksim)

include(GoogleTest)
enable_testing()
add_executable(average_test average_test.cpp)
target_link_libraries(average_test PRIVATE core ranksim::gtest_main)
gtest_discover_tests(average_test)
