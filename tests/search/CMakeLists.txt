ranksim_tests(search explore_command_test.cpp explore_test.cpp races.cpp races_test.cpp shrink_test.cpp)
target_compile_definitions(search_tests PRIVATE RANKSIM_COMMAND="$<TARGET_FILE:ranksim>")
add_dependencies(search_tests ranksim)
