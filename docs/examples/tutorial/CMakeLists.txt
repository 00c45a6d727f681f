cmake_minimum_required(VERSION 3.25)
project(trainer LANGUAGES CXX)

find_package(ranksim REQUIRED)
add_executable(trainer_test trainer_test.cpp)
target_link_libraries(trainer_test PRIVATE ranksim::ranksim ranksim::gtest_main)

include(GoogleTest)
enable_testing()
gtest_discover_tests(trainer_test)
