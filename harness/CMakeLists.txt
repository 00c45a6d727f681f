ranksim_library(harness EXCEPT ^gtest/)
target_link_libraries(
  ranksim_harness
  PUBLIC ranksim_training
  PRIVATE ranksim_emulator ranksim_posix ranksim_real $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)
add_subdirectory(pictures)

ranksim_library(gtest FROM gtest EXCEPT main.cpp$)
target_link_libraries(ranksim_gtest PUBLIC ranksim_harness GTest::gtest
                      PRIVATE $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)

ranksim_library(gtest_main FROM gtest/main.cpp)
target_link_libraries(ranksim_gtest_main PUBLIC ranksim_gtest)
