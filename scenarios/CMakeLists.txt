ranksim_library(
  scenarios
  import/collective_survey.cpp
  import/data_tree.cpp
  import/dump.cpp
  import/dump_folder.cpp
  import/evidence.cpp
  import/implied_members.cpp
  import/importer.cpp
  import/job.cpp
  import/json_reader.cpp
  import/launches.cpp
  import/operation.cpp
  import/pickle_reader.cpp
  import/plain_text.cpp
  import/scenario_writer.cpp
  import/standoff.cpp
  import/survey.cpp
  import/tiebreak.cpp
  import/transfer_survey.cpp
  import/user_frames.cpp
  import/wait_graph.cpp
  language/call_steps.cpp
  language/check_step.cpp
  language/faults.cpp
  language/holdable.cpp
  language/node.cpp
  language/rank_set.cpp
  language/run_options.cpp
  language/scenario.cpp
  language/script.cpp
  language/slips.cpp
  language/source_text.cpp
  language/statistics_step.cpp
  language/steps.cpp
  language/store_steps.cpp
  language/suggest.cpp
  language/tensor_plan.cpp
  language/tensor_steps.cpp
  language/value.cpp
  language/workload.cpp
  replay.cpp
  shrink/cuts.cpp
  shrink/ranks.cpp
  shrink/scenario_draft.cpp
  shrink/sizes.cpp
  shrink/tree.cpp
  shrink/yaml_writer.cpp
  workloads/built_in.cpp
  workloads/data_cases.cpp
  workloads/group_cases.cpp
  workloads/port_cases.cpp
  workloads/store_cases.cpp
  workloads/training/checkpoint.cpp
  workloads/training/ddp.cpp
  workloads/training/dispatch.cpp
  workloads/training/elastic.cpp
  workloads/training/math.cpp
  workloads/training/meta_step.cpp
  workloads/training/moe.cpp
  workloads/training/naive_mean_var.cpp
  workloads/training/normalised_mlp.cpp
  workloads/training/pipeline.cpp
  workloads/training/sharded_came.cpp
  workloads/training/sharded_optimizer.cpp
  workloads/training/task.cpp
  workloads/training_cases.cpp)
# Findings then name the built-in workloads' lines alike in every build.
target_compile_options(ranksim_scenarios PRIVATE -fmacro-prefix-map=${PROJECT_SOURCE_DIR}/=)
# yaml-cpp's target gained its namespace in 0.8.
target_link_libraries(
  ranksim_scenarios
  PUBLIC ranksim_harness
  PRIVATE $<IF:$<TARGET_EXISTS:yaml-cpp::yaml-cpp>,yaml-cpp::yaml-cpp,yaml-cpp>
          $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)

install(
  DIRECTORY ./
  DESTINATION ${CMAKE_INSTALL_DATADIR}/ranksim/scenarios
  FILES_MATCHING
  PATTERN "*.yaml"
  PATTERN import EXCLUDE
  PATTERN include EXCLUDE
  PATTERN language EXCLUDE
  PATTERN shrink EXCLUDE
  PATTERN workloads EXCLUDE)
