ranksim_tests(reenactment diagnosis_test.cpp transcript_test.cpp)
