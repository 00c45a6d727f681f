ranksim_tests(search explore_command_test.cpp explore_test.cpp guide_test.cpp held_out_races.cpp races.cpp
              races_test.cpp shards_test.cpp shrink_test.cpp)

add_executable(shard_subjects shard_subjects.cpp)
ranksim_test_settings(shard_subjects)
target_link_libraries(shard_subjects PRIVATE ranksim::gtest_main)

target_compile_definitions(search_tests PRIVATE RANKSIM_COMMAND="$<TARGET_FILE:ranksim>"
                                                SHARD_SUBJECTS="$<TARGET_FILE:shard_subjects>")
add_dependencies(search_tests ranksim shard_subjects)
