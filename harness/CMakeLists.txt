ranksim_library(
  harness
  checks/call_terms.cpp
  checks/check.cpp
  checks/divergence.cpp
  checks/failed_check.cpp
  checks/incidents.cpp
  checks/limit.cpp
  checks/mismatch.cpp
  checks/program_error.cpp
  checks/stall.cpp
  checks/stall_diagnosis.cpp
  checks/unmatched_collective.cpp
  digest.cpp
  judge.cpp
  ledger/history.cpp
  ledger/ledger.cpp
  ledger/standstill.cpp
  report/json.cpp
  report/report.cpp
  report/text.cpp
  run.cpp)
target_link_libraries(
  ranksim_harness
  PUBLIC ranksim_core
  PRIVATE ranksim_emulator $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)

ranksim_library(gtest gtest/flags.cpp gtest/run_test.cpp)
target_link_libraries(ranksim_gtest PUBLIC ranksim_harness GTest::gtest)

ranksim_library(gtest_main gtest/main.cpp)
target_link_libraries(ranksim_gtest_main PUBLIC ranksim_gtest)
