# A test that is a Python script, with arguments. It may exit with 77, to be skipped.
function(ranksim_python_test name script)
  # Debian's libraries are for Debian's Python, which another on the PATH may hide.
  find_program(RANKSIM_TEST_PYTHON python3 HINTS /usr/bin)
  if(RANKSIM_TEST_PYTHON)
    add_test(NAME ${name} COMMAND ${RANKSIM_TEST_PYTHON} ${CMAKE_CURRENT_SOURCE_DIR}/${script} ${ARGN})
  else()
    add_test(NAME ${name}
             COMMAND sh -c "echo there is no python3; [ -n \"$RANKSIM_SKIP_NOTHING\" ] || exit 77; exit 1")
  endif()
  set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 77)
endfunction()
