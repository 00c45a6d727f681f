add_library(pictures_subjects STATIC subjects.cpp)
ranksim_test_settings(pictures_subjects)
target_link_libraries(pictures_subjects PUBLIC ranksim::ranksim)

add_executable(write_pages write_pages.cpp)
ranksim_test_settings(write_pages)
target_link_libraries(write_pages PRIVATE pictures_subjects)

ranksim_tests(pictures parts_test.cpp trace_test.cpp)
target_link_libraries(pictures_tests PRIVATE pictures_subjects)
add_dependencies(pictures_tests write_pages)

# Debian's Selenium is for Debian's Python, which another on the PATH may hide.
find_program(RANKSIM_BROWSER_PYTHON python3 HINTS /usr/bin)
if(RANKSIM_BROWSER_PYTHON)
  add_test(NAME browser.Page COMMAND ${RANKSIM_BROWSER_PYTHON}
                                     ${CMAKE_CURRENT_SOURCE_DIR}/page_test.py $<TARGET_FILE:write_pages>)
else()
  add_test(NAME browser.Page
           COMMAND sh -c "echo there is no python3; [ -n \"$RANKSIM_SKIP_NOTHING\" ] || exit 77; exit 1")
endif()
set_tests_properties(browser.Page PROPERTIES TIMEOUT 900 SKIP_RETURN_CODE 77)
