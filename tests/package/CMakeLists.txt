# An outside project, which check.sh builds against an installed ranksim.
cmake_minimum_required(VERSION 3.25)
project(trainer LANGUAGES CXX)

find_package(ranksim REQUIRED)
include(GoogleTest)
enable_testing()

add_executable(gradients_test gradients_test.cpp)
target_link_libraries(gradients_test PRIVATE ranksim::ranksim ranksim::gtest_main)
gtest_discover_tests(gradients_test)

add_executable(trainer trainer.cpp)
target_link_libraries(trainer PRIVATE ranksim::cli)
