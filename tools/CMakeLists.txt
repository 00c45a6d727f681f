add_executable(ranksim_declarations declarations.cpp)
ranksim_compile_settings(ranksim_declarations)
target_link_libraries(ranksim_declarations PRIVATE ranksim_scenarios fmt::fmt nlohmann_json::nlohmann_json)
ranksim_python_test(docs.generated generate.py $<TARGET_FILE:ranksim_declarations> --check)
