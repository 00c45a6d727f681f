ranksim_library(emulator)
ranksim_unit(emulator emulator fibers scheduler network shortcuts processes faults)
target_link_libraries(ranksim_emulator PUBLIC ranksim_core PRIVATE Boost::context ${CMAKE_DL_LIBS})
