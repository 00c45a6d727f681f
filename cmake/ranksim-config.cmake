include(CMakeFindDependencyMacro)

find_dependency(Boost 1.74 CONFIG COMPONENTS context fiber)
find_dependency(Eigen3 3.4 NO_MODULE)
find_dependency(fmt 9)
find_dependency(GTest)
find_dependency(hwy 1.0.3)
find_dependency(Threads)
find_dependency(yaml-cpp 0.7)

include(${CMAKE_CURRENT_LIST_DIR}/ranksim-targets.cmake)
