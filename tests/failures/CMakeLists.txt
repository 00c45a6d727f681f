add_executable(failure_subjects subjects.cpp)
ranksim_test_settings(failure_subjects)
target_link_libraries(failure_subjects PRIVATE ranksim::cli ranksim::gtest)

ranksim_tests(failures cross_test.cpp interruption_test.cpp)
target_compile_definitions(failures_tests PRIVATE SUBJECTS="$<TARGET_FILE:failure_subjects>")
add_dependencies(failures_tests failure_subjects)
