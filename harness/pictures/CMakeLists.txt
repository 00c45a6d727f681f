# A SHA-256 as a Content-Security-Policy spells it, in base 64.
function(ranksim_policy_hash result text)
  set(letters ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/)
  string(SHA256 digits "${text}")
  set(hash "")
  foreach(start RANGE 0 63 3)
    string(SUBSTRING "${digits}00" ${start} 3 twelve_bits)
    foreach(half "0x${twelve_bits} / 64" "0x${twelve_bits} % 64")
      math(EXPR index "${half}")
      string(SUBSTRING ${letters} ${index} 1 letter)
      string(APPEND hash ${letter})
    endforeach()
  endforeach()
  string(SUBSTRING ${hash} 0 43 hash)
  set(${result} "${hash}=" PARENT_SCOPE)
endfunction()

function(ranksim_read_page_files result)
  set(all "")
  foreach(name ${ARGN})
    file(READ page/${name} text)
    string(APPEND all "${text}")
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS page/${name})
  endforeach()
  set(${result} "${all}" PARENT_SCOPE)
endfunction()

# The page is compiled in, so that an installed ranksim needs no files. Its scripts share one scope.
ranksim_read_page_files(page page.html)
ranksim_read_page_files(style page.css)
ranksim_read_page_files(script text.js run.js axis.js view.js pen.js lanes.js flags.js plot.js
                        findings.js graph.js details.js controls.js)
ranksim_policy_hash(style_hash "${style}")
ranksim_policy_hash(script_hash "${script}")
string(CONFIGURE "${page}" page @ONLY)
configure_file(blank_page.cpp.in blank_page.cpp @ONLY)

target_sources(
  ranksim_harness
  PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/blank_page.cpp
          captions.cpp
          causes.cpp
          chrome_trace.cpp
          event_index.cpp
          flows.cpp
          html_page.cpp
          pictures.cpp
          recorder.cpp
          span_store.cpp
          wait_graph.cpp)
