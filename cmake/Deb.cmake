# What `cpack` makes: one Debian package, with all that an install has.
set(CPACK_GENERATOR DEB)
set(CPACK_SOURCE_GENERATOR "")
set(CPACK_VERBATIM_VARIABLES ON)
set(CPACK_STRIP_FILES ON)
set(CPACK_PRE_BUILD_SCRIPTS ${CMAKE_CURRENT_LIST_DIR}/DebModes.cmake)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
set(CPACK_PACKAGE_VENDOR "The ranksim developers")
set(CPACK_PACKAGE_CONTACT ${CPACK_PACKAGE_VENDOR})
set(CPACK_PACKAGE_DESCRIPTION
    "ranksim runs the ranks of a job as fibers in one process, over an emulated
network, on a virtual clock, and names the first cause of a failure.

This package has the command, the C++ libraries and headers, example
scenarios, their JSON Schema and the manual.")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION devel)

# What the command loads, and then what find_package(ranksim) looks for.
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_DEPENDS
    "libboost-context-dev, libeigen3-dev, libfmt-dev, libgtest-dev, libhwy-dev, \
libicu-dev, libyaml-cpp-dev, libarchive-dev, libdw-dev, liblz4-dev, libzstd-dev")
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "cmake, g++")

include(CPack)
