# An outside project, which the scripts beside it build. It sets no build type and no C++ standard.
cmake_minimum_required(VERSION 3.25)
project(trainer LANGUAGES CXX)

if(RANKSIM_URL)
  include(FetchContent)
  FetchContent_Declare(ranksim GIT_REPOSITORY ${RANKSIM_URL} GIT_TAG ${RANKSIM_COMMIT})
  FetchContent_MakeAvailable(ranksim)
else()
  find_package(ranksim REQUIRED)
endif()

include(GoogleTest)
enable_testing()

add_executable(gradients_test gradients_test.cpp)
target_link_libraries(gradients_test PRIVATE ranksim::ranksim ranksim::gtest_main)
gtest_discover_tests(gradients_test)

add_test(NAME crash COMMAND ranksim::command run ${CMAKE_CURRENT_SOURCE_DIR}/crash.yaml)
add_dependencies(gradients_test ranksim::command)

add_executable(trainer trainer.cpp)
target_link_libraries(trainer PRIVATE ranksim::cli)
