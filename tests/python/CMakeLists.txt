foreach(name batches calls callers compare decorator exec field_cases files forks gloo gpu_devices
             gpu_tensors gpu_training groups launchers libraries mishaps plans published real_gpu
             replicas resuming
             run_ahead set_up shapes_only shipped_streams side_by_side silent_cases
             spoilt_weights stores streams training undefined verdicts
             watchdog)
  add_test(NAME pytorch.${name} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/run.sh $<TARGET_FILE:ranksim>
                                        test_${name}.py)
  set_tests_properties(pytorch.${name} PROPERTIES TIMEOUT 900 SKIP_RETURN_CODE 77)
endforeach()
