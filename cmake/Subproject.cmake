# The settings for a build inside another project, by FetchContent or add_subdirectory. All of them
# end with ranksim's folder.

# That project's `all` builds only the parts that it uses.
if(NOT RANKSIM_INSTALL AND NOT RANKSIM_BUILD_TESTS)
  set_directory_properties(PROPERTIES EXCLUDE_FROM_ALL ON)
endif()

# Its warnings, which may be errors, are for its own code.
set_directory_properties(PROPERTIES SYSTEM ON)
if(NOT RANKSIM_WARNINGS_AS_ERRORS)
  add_compile_options(-w)
endif()

# Its -ffast-math would change bits, and lose NaNs.
add_compile_options(-fno-fast-math)

# With hidden symbols, each of its shared libraries would have a ranksim to itself, without a rank.
set(CMAKE_CXX_VISIBILITY_PRESET default)
set(CMAKE_VISIBILITY_INLINES_HIDDEN OFF)

if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  message(STATUS "ranksim follows this project's build type, which is unset; "
                 "-DCMAKE_BUILD_TYPE=Release makes the emulator much faster")
endif()
