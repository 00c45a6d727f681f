ranksim_library(emulator)
ranksim_unit(emulator emulator fibers scheduler network processes faults)
target_link_libraries(ranksim_emulator PUBLIC ranksim_core PRIVATE Boost::context Boost::fiber ${CMAKE_DL_LIBS})
