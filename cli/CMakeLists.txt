ranksim_library(
  cli
  bench/command.cpp
  bench/table.cpp
  bench/trial.cpp
  cli.cpp
  command_line.cpp
  exec/command.cpp
  exec/replay.cpp
  exec/secrets.cpp
  explore_command.cpp
  import_command.cpp
  precision/command.cpp
  precision/table.cpp
  precision/trial.cpp
  replay_command.cpp
  report_stream.cpp
  run_command.cpp
  scenario_input.cpp
  search_flags.cpp
  store_command.cpp)
target_link_libraries(ranksim_cli PUBLIC ranksim_scenarios PRIVATE ranksim_python
                                                                   $<BUILD_INTERFACE:CLI11::CLI11>
                                                                   $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)

add_executable(ranksim main.cpp)
ranksim_compile_settings(ranksim)
target_link_libraries(ranksim PRIVATE ranksim_cli)
# Once installed, it still finds those of its libraries that are not the system's.
set_target_properties(ranksim PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}
                                         INSTALL_RPATH_USE_LINK_PATH ON)
ranksim_export(ranksim command)
