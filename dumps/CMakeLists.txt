ranksim_library(dumps)
ranksim_unit(dumps dumps LIGHT)
target_link_libraries(ranksim_dumps PUBLIC ranksim_scenarios
                      PRIVATE ICU::uc ZLIB::ZLIB $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)
