ranksim_library(dumps)
target_link_libraries(ranksim_dumps PUBLIC ranksim_scenarios
                      PRIVATE ZLIB::ZLIB $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)
