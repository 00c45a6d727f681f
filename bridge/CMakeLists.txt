ranksim_library(bridge)
ranksim_unit(bridge bridge LIGHT protocol services processes)
target_link_libraries(ranksim_bridge PUBLIC ranksim_core ranksim_posix
                      PRIVATE $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)
