# Finds what ranksim is built with, other than CUDA.
include(${CMAKE_CURRENT_LIST_DIR}/ranksim-dependencies.cmake)

ranksim_find(CLI11::CLI11 CLI11)
ranksim_find(fmt::fmt fmt 9)
ranksim_find(nlohmann_json::nlohmann_json nlohmann_json 3.11)
find_path(RANKSIM_XXHASH_INCLUDE_DIR xxhash.h)
if(NOT RANKSIM_XXHASH_INCLUDE_DIR)
  list(APPEND ranksim_missing "find_path(xxhash.h)")
endif()

if(ranksim_missing)
  list(JOIN ranksim_missing "\n  " searches)
  message(FATAL_ERROR "ranksim needs libraries that these did not find:\n  ${searches}\n"
                      "${PROJECT_SOURCE_DIR}/docs/install.md lists their Debian packages.")
endif()
