# What find_package(ranksim) reads.
include(CMakePackageConfigHelpers)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/ranksim)
write_basic_package_version_file(ranksim-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(EXPORT ranksim-targets NAMESPACE ranksim:: DESTINATION ${package_dir})
install(FILES cmake/ranksim-config.cmake ${PROJECT_BINARY_DIR}/ranksim-config-version.cmake
        DESTINATION ${package_dir})
