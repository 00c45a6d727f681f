ranksim_library(scenarios)
ranksim_unit(scenarios workloads LIGHT training language shrink scenarios)
ranksim_unit(scenarios steps language/call_steps.cpp language/check_step.cpp language/filling.cpp language/script.cpp
             language/tensor_steps.cpp)
# Findings then name the built-in workloads' lines alike in every build.
target_compile_options(ranksim_scenarios PRIVATE -fmacro-prefix-map=${PROJECT_SOURCE_DIR}/=)
# yaml-cpp's target gained its namespace in 0.8.
target_link_libraries(
  ranksim_scenarios
  PUBLIC ranksim_harness
  PRIVATE ICU::i18n ICU::uc $<IF:$<TARGET_EXISTS:yaml-cpp::yaml-cpp>,yaml-cpp::yaml-cpp,yaml-cpp>
          $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)
