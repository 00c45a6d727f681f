foreach(name calls decorator exec field_cases gloo gpu_devices gpu_tensors gpu_training groups
             launchers libraries mishaps stores training verdicts)
  add_test(NAME pytorch.${name} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/run.sh $<TARGET_FILE:ranksim>
                                        test_${name}.py)
  set_tests_properties(pytorch.${name} PROPERTIES TIMEOUT 900 SKIP_RETURN_CODE 77)
endforeach()
