# Finds what a program that links ranksim needs, in ranksim's build and once it is installed.
# Lists what it does not find in ranksim_missing.

# A library that the user's project already has is shared with it. As a function, this also leaves
# that project's variables, such as Boost_LIBRARIES, as they were.
function(ranksim_find target package)
  if(TARGET ${target})
    return()
  endif()
  find_package(${package} ${ARGN} QUIET)
  if(NOT ${package}_FOUND)
    list(JOIN ARGN " " terms)
    string(STRIP "${package} ${terms}" wanted)
    set(ranksim_missing ${ranksim_missing} "find_package(${wanted})" PARENT_SCOPE)
  endif()
endfunction()

# For a library that has no CMake package. Its target is ranksim::detail_<name>.
function(ranksim_find_library name header)
  if(TARGET ranksim::detail_${name})
    return()
  endif()
  find_library(RANKSIM_${name}_LIBRARY ${name})
  find_path(RANKSIM_${name}_INCLUDE_DIR ${header})
  mark_as_advanced(RANKSIM_${name}_LIBRARY RANKSIM_${name}_INCLUDE_DIR)
  if(NOT RANKSIM_${name}_LIBRARY OR NOT RANKSIM_${name}_INCLUDE_DIR)
    set(ranksim_missing ${ranksim_missing} "find_library(${name})" PARENT_SCOPE)
    return()
  endif()
  add_library(ranksim::detail_${name} UNKNOWN IMPORTED)
  set_target_properties(
    ranksim::detail_${name} PROPERTIES IMPORTED_LOCATION "${RANKSIM_${name}_LIBRARY}"
                                       INTERFACE_INCLUDE_DIRECTORIES "${RANKSIM_${name}_INCLUDE_DIR}")
endfunction()

set(ranksim_missing "")
ranksim_find(Boost::context Boost 1.74 CONFIG COMPONENTS context)
ranksim_find(Eigen3::Eigen Eigen3 3.4 CONFIG)
ranksim_find(GTest::gtest GTest)
ranksim_find(hwy::hwy hwy 1.0.3)
ranksim_find(ICU::i18n ICU COMPONENTS i18n uc)
ranksim_find(Threads::Threads Threads)
ranksim_find(yaml-cpp::yaml-cpp yaml-cpp 0.7)
ranksim_find_library(archive archive.h)
ranksim_find_library(dw elfutils/libdwfl.h)
ranksim_find_library(elf gelf.h)
ranksim_find_library(lz4 lz4.h)
ranksim_find_library(zstd zstd.h)
