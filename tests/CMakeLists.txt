include(GoogleTest)

function(ranksim_test_settings target)
  ranksim_compile_settings(${target})
  # Tests spend their time in ranksim, so optimising them would only slow the build.
  target_compile_options(${target} PRIVATE -O0)
endfunction()

add_library(ranksim_test_support STATIC support/came_model.cpp support/command.cpp
                                        support/expectations.cpp support/job.cpp support/recordings.cpp support/vectors.cpp)
ranksim_test_settings(ranksim_test_support)
target_link_libraries(ranksim_test_support PUBLIC ranksim::ranksim ranksim::gtest
                                                  nlohmann_json::nlohmann_json PRIVATE fmt::fmt)
target_compile_definitions(ranksim_test_support PUBLIC RANKSIM_SOURCE_DIR="${PROJECT_SOURCE_DIR}")

# The program <name>_tests. Its tests are named <name>.Suite.Test under ctest.
function(ranksim_tests name)
  set(target ${name}_tests)
  add_executable(${target} ${ARGN})
  ranksim_test_settings(${target})
  target_link_libraries(${target} PRIVATE ranksim_test_support ranksim::gtest_main)
  gtest_discover_tests(${target} TEST_PREFIX ${name}. NO_PRETTY_VALUES DISCOVERY_TIMEOUT 60
                       ${discovery_options})
endfunction()

# The conformance suite on another backend, as the tests <name>.Conformance/<shard>. Forking is slow
# under AddressSanitizer, so there the many recorded cases stay with the emulator.
function(ranksim_conformance name)
  if(CMAKE_CXX_FLAGS MATCHES "sanitize=address")
    set(filter --gtest_filter=-*Vectors*:Statistics.Agree*:*/7_ranks_*:*/2_ranks_*:Layout.*)
  endif()
  foreach(shard RANGE 3)
    add_test(NAME ${name}.Conformance/${shard} COMMAND conformance_tests --gtest_brief=1 ${filter} ${ARGN})
    set_tests_properties(
      ${name}.Conformance/${shard}
      PROPERTIES TIMEOUT 900 ENVIRONMENT "GTEST_TOTAL_SHARDS=4;GTEST_SHARD_INDEX=${shard}")
  endforeach()
endfunction()

ranksim_tests(
  conformance
  conformance/arithmetic_test.cpp
  conformance/came_test.cpp
  conformance/came_vectors_test.cpp
  conformance/collectives_test.cpp
  conformance/gloo_vectors_test.cpp
  conformance/groups_test.cpp
  conformance/mesh_test.cpp
  conformance/out_of_place_test.cpp
  conformance/point_to_point_test.cpp
  conformance/ring_order_test.cpp
  conformance/statistics_test.cpp
  conformance/store_test.cpp
  conformance/streams_test.cpp
  conformance/unique_id_test.cpp
  conformance/usage_test.cpp
  conformance/wait_any_test.cpp)

ranksim_tests(
  core
  core/arithmetic_test.cpp
  core/cast_test.cpp
  core/eigen_test.cpp
  core/environment_test.cpp
  core/framing_test.cpp
  core/kernels_test.cpp
  core/layout_test.cpp
  core/machine_memory_test.cpp
  core/pool_test.cpp
  core/sampler_test.cpp
  core/simd_test.cpp
  core/sort_test.cpp
  core/store_protocol_test.cpp
  core/tensor_test.cpp)

ranksim_tests(
  emulator
  emulator/almanac_test.cpp
  emulator/determinism_test.cpp
  emulator/fibers_test.cpp
  emulator/isolation_test.cpp
  emulator/links_test.cpp
  emulator/random_programs_test.cpp
  emulator/scale_test.cpp
  emulator/scheduler_test.cpp
  emulator/shortcuts_test.cpp
  emulator/tcp_ports_test.cpp
  emulator/tcp_streams_test.cpp
  emulator/timer_wheel_test.cpp)

ranksim_tests(
  faults
  faults/crash_test.cpp
  faults/data_test.cpp
  faults/hang_test.cpp
  faults/network_test.cpp
  faults/plan_test.cpp
  faults/regroup_test.cpp
  faults/restart_test.cpp)

ranksim_tests(planted planted/generator.cpp planted/planted_bugs_test.cpp planted/plants.cpp)

ranksim_tests(bridge bridge/made_up_calls_test.cpp)
target_link_libraries(bridge_tests PRIVATE ranksim_bridge)

# A program of its own, because it replaces operator new.
ranksim_tests(memory emulator/memory_test.cpp)

add_executable(gtest_subjects harness/gtest_subjects.cpp)
ranksim_test_settings(gtest_subjects)
target_link_libraries(gtest_subjects PRIVATE ranksim::ranksim ranksim::gtest_main)

ranksim_tests(harness harness/findings_test.cpp harness/gtest_glue_test.cpp harness/report_test.cpp
              harness/stall_test.cpp harness/buffer_race_test.cpp harness/numerics_test.cpp
              harness/warnings_test.cpp harness/blame_test.cpp harness/sampler_check_test.cpp
              harness/training_blocks_test.cpp harness/overlooked_test.cpp harness/order_test.cpp
              harness/digest_test.cpp harness/join_test.cpp harness/out_of_place_test.cpp
              harness/wait_any_test.cpp harness/echoes_test.cpp)
target_compile_definitions(harness_tests PRIVATE GTEST_SUBJECTS="$<TARGET_FILE:gtest_subjects>")
add_dependencies(harness_tests gtest_subjects)

ranksim_tests(scenarios scenarios/command_test.cpp scenarios/reading_test.cpp
              scenarios/verbs_test.cpp scenarios/faults_test.cpp scenarios/field_cases_test.cpp
              scenarios/precision_command_test.cpp scenarios/training_test.cpp
              scenarios/limits_test.cpp scenarios/output_paths_test.cpp scenarios/spelling_test.cpp
              scenarios/stream_verbs_test.cpp scenarios/verdicts_test.cpp)
target_compile_definitions(scenarios_tests PRIVATE RANKSIM_COMMAND="$<TARGET_FILE:ranksim>"
                                                   RANKSIM_PROJECT_VERSION="${PROJECT_VERSION}")
add_dependencies(scenarios_tests ranksim)

add_executable(real_subjects real/subjects.cpp)
ranksim_test_settings(real_subjects)
target_link_libraries(real_subjects PRIVATE ranksim::ranksim ranksim::gtest_main)

ranksim_tests(real real/bench_test.cpp real/job_test.cpp real/launch_test.cpp real/tcp_test.cpp
              real/store_clients_test.cpp real/verdicts_test.cpp)
target_compile_definitions(real_tests PRIVATE RANKSIM_COMMAND="$<TARGET_FILE:ranksim>"
                                              REAL_SUBJECTS="$<TARGET_FILE:real_subjects>")
add_dependencies(real_tests ranksim real_subjects)
ranksim_conformance(tcp --backend tcp)
foreach(case mpirun torchrun restart torch_store)
  add_test(NAME launchers.${case} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/real/launchers.sh ${case}
                                          ${PROJECT_BINARY_DIR})
  set_tests_properties(launchers.${case} PROPERTIES TIMEOUT 900 SKIP_RETURN_CODE 77)
endforeach()

add_subdirectory(docs)
add_subdirectory(failures)
add_subdirectory(fuzz)
add_subdirectory(import)
add_subdirectory(pictures)
add_subdirectory(plans)
add_subdirectory(ptx)
add_subdirectory(python)
add_subdirectory(reenactment)
add_subdirectory(replay)
add_subdirectory(schema)
add_subdirectory(search)
add_subdirectory(streams)
add_subdirectory(structure)

if(RANKSIM_HAS_CUDA)
  add_subdirectory(gpu)
  add_subdirectory(stand_in)
else()
  add_test(NAME gpu.All COMMAND sh -c "echo this build has no CUDA; exit 77")
  set_tests_properties(gpu.All PROPERTIES SKIP_RETURN_CODE 77)
endif()

# Not built here. This only tells clang-tidy how the outside project's sources compile.
add_library(package_sources OBJECT EXCLUDE_FROM_ALL package/gradients_test.cpp package/trainer.cpp
                                   package/crowded/average.cpp package/crowded/average_test.cpp)
target_link_libraries(package_sources PRIVATE ranksim::cli ranksim::gtest)
