# What ./dev bench runs. None of it is part of an ordinary build.
add_executable(bench_rank_programs EXCLUDE_FROM_ALL rank_programs.cpp)
ranksim_compile_settings(bench_rank_programs)
target_link_libraries(bench_rank_programs PRIVATE ranksim::ranksim CLI11::CLI11 fmt::fmt)

add_executable(bench_guided_search EXCLUDE_FROM_ALL guided_search.cpp ../tests/search/races.cpp
                                                    ../tests/search/held_out_races.cpp)
ranksim_compile_settings(bench_guided_search)
target_link_libraries(bench_guided_search PRIVATE ranksim::ranksim fmt::fmt)

find_package(benchmark QUIET)
if(benchmark_FOUND)
  add_executable(bench_kernels EXCLUDE_FROM_ALL kernels.cpp)
  ranksim_compile_settings(bench_kernels)
  # In an included file, clang-tidy objects to the __COUNTER__ of Google Benchmark's macros.
  set_source_files_properties(kernels.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
  target_link_libraries(bench_kernels PRIVATE ranksim_core benchmark::benchmark_main)
endif()
