ranksim_library(emulator)
target_link_libraries(ranksim_emulator PUBLIC ranksim_core PRIVATE Boost::context Boost::fiber ${CMAKE_DL_LIBS})
