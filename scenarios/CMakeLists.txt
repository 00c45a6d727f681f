ranksim_library(
  scenarios
  language/call_steps.cpp
  language/check_step.cpp
  language/node.cpp
  language/quantity.cpp
  language/run_options.cpp
  language/scenario.cpp
  language/script.cpp
  language/steps.cpp
  language/store_steps.cpp
  language/tensor_steps.cpp
  language/value.cpp
  language/workload.cpp)
# yaml-cpp's target gained its namespace in 0.8.
target_link_libraries(
  ranksim_scenarios
  PUBLIC ranksim_harness
  PRIVATE $<IF:$<TARGET_EXISTS:yaml-cpp::yaml-cpp>,yaml-cpp::yaml-cpp,yaml-cpp>)

install(
  DIRECTORY ./
  DESTINATION ${CMAKE_INSTALL_DATADIR}/ranksim/scenarios
  FILES_MATCHING
  PATTERN "*.yaml"
  PATTERN include EXCLUDE
  PATTERN language EXCLUDE)
