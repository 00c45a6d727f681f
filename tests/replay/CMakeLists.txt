add_executable(replay_subjects subjects.cpp)
ranksim_test_settings(replay_subjects)
target_compile_options(replay_subjects PRIVATE -g)
target_link_libraries(replay_subjects PRIVATE ranksim::ranksim ranksim::gtest_main)

ranksim_tests(replay command_test.cpp outputs_test.cpp recording_test.cpp snapshot_test.cpp
              test_binary_test.cpp)
target_link_libraries(replay_tests PRIVATE ranksim::cli)
target_compile_definitions(replay_tests PRIVATE RANKSIM_COMMAND="$<TARGET_FILE:ranksim>"
                                                REPLAY_SUBJECTS="$<TARGET_FILE:replay_subjects>")
add_dependencies(replay_tests ranksim replay_subjects)
