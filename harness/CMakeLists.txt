ranksim_library(
  harness
  checks/accident.cpp
  checks/buffer_race.cpp
  checks/call_terms.cpp
  checks/check.cpp
  checks/different_lines.cpp
  checks/digraph.cpp
  checks/divergence.cpp
  checks/failed_check.cpp
  checks/group_order.cpp
  checks/held_back.cpp
  checks/incidents.cpp
  checks/limit.cpp
  checks/loans.cpp
  checks/makers.cpp
  checks/mismatch.cpp
  checks/no_group.cpp
  checks/nondeterminism.cpp
  checks/numerics/clean_replay.cpp
  checks/numerics/corruption.cpp
  checks/numerics/exact_reduction.cpp
  checks/numerics/non_finite.cpp
  checks/numerics/overflow.cpp
  checks/numerics/precision.cpp
  checks/numerics/reduction_check.cpp
  checks/pairing.cpp
  checks/program_error.cpp
  checks/sampler/reasons.cpp
  checks/sampler/sampler.cpp
  checks/sampler/tally.cpp
  checks/shared_gpu.cpp
  checks/serial_run.cpp
  checks/skips.cpp
  checks/stale_key.cpp
  checks/stall/deadlock.cpp
  checks/stall/inquiry.cpp
  checks/stall/late_rank.cpp
  checks/stall/network.cpp
  checks/stall/pivots.cpp
  checks/stall/rank_lost.cpp
  checks/stall/stall.cpp
  checks/stall/store_lost.cpp
  checks/stall/tracer.cpp
  checks/stall/unmatched_call.cpp
  checks/straggler.cpp
  checks/unfired_fault.cpp
  checks/unmatched_collective.cpp
  digest.cpp
  judge.cpp
  kinds.cpp
  ledger/event_text.cpp
  ledger/fault_book.cpp
  ledger/history.cpp
  ledger/key_book.cpp
  ledger/ledger.cpp
  ledger/port_book.cpp
  ledger/standstill.cpp
  merging.cpp
  outcome.cpp
  progress_meter.cpp
  recording/engine.cpp
  recording/filed_run.cpp
  recording/json_reading.cpp
  recording/json_text.cpp
  recording/recording.cpp
  recording/whole_file.cpp
  replay/replay_text.cpp
  replay/replayer.cpp
  replay/snapshot.cpp
  replay/trap.cpp
  report/finding_text.cpp
  report/json.cpp
  report/python_wording.cpp
  report/report.cpp
  report/site_lines.cpp
  report/source_line.cpp
  report/terminal.cpp
  report/text.cpp
  run.cpp
  sandbox/child.cpp
  sandbox/heartbeat.cpp
  sandbox/sandbox.cpp
  search/case.cpp
  search/fair_run.cpp
  search/search.cpp
  search/status_line.cpp
  search/summary.cpp
  shrink/examiner.cpp
  shrink/shrinker.cpp
  shrink/smaller_faults.cpp
  shrink/smaller_worlds.cpp)
target_link_libraries(
  ranksim_harness
  PUBLIC ranksim_core
  PRIVATE ranksim_emulator ranksim_real $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)
add_subdirectory(pictures)
add_subdirectory(reenactment)

ranksim_library(gtest gtest/flags.cpp gtest/rank_reporter.cpp gtest/recorded_test.cpp
                gtest/run_test.cpp gtest/staging.cpp)
target_link_libraries(ranksim_gtest PUBLIC ranksim_harness GTest::gtest
                      PRIVATE $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)

ranksim_library(gtest_main gtest/main.cpp)
target_link_libraries(ranksim_gtest_main PUBLIC ranksim_gtest)
