ranksim_library(harness EXCEPT ^gtest/)
ranksim_unit(harness checks state run numerics)
ranksim_unit(harness reports LIGHT diagnosis sampler report pictures recording replay)
ranksim_unit(harness search LIGHT sandbox flags)
target_link_libraries(
  ranksim_harness
  PUBLIC ranksim_training
  PRIVATE ranksim_emulator ranksim_posix ranksim_real $<BUILD_INTERFACE:CLI11::CLI11>
          $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)
add_subdirectory(pictures)

ranksim_library(gtest FROM gtest EXCEPT main.cpp$)
target_link_libraries(ranksim_gtest PUBLIC ranksim_harness GTest::gtest
                      PRIVATE $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)

ranksim_library(gtest_main FROM gtest/main.cpp)
target_link_libraries(ranksim_gtest_main PUBLIC ranksim_gtest)
