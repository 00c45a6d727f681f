# The package is compiled in, so that `ranksim exec` needs nothing installed but PyTorch.
file(GLOB_RECURSE modules CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}
     bridge/*.py ranksim/*.py ranksim/*.cpp ranksim/*.hpp)
set(entries "")
foreach(module IN LISTS modules)
  file(READ ${module} text)
  string(REGEX REPLACE "^bridge/" "" name ${module})
  string(APPEND entries "\n{\"${name}\", R\"ranksim_module(${text})ranksim_module\"},")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${module})
endforeach()
configure_file(bridge/package.cpp.in package.cpp @ONLY)

ranksim_library(
  python
  ${CMAKE_CURRENT_BINARY_DIR}/package.cpp
  bridge/call_desk.cpp
  bridge/command.cpp
  bridge/crew.cpp
  bridge/environment.cpp
  bridge/failures.cpp
  bridge/gpu_desk.cpp
  bridge/group_desk.cpp
  bridge/keeper.cpp
  bridge/launched_job.cpp
  bridge/launcher.cpp
  bridge/mail_desk.cpp
  bridge/meeting_place.cpp
  bridge/mirror.cpp
  bridge/proxy.cpp
  bridge/rank_process.cpp
  bridge/roster.cpp
  bridge/sites.cpp
  bridge/store_desk.cpp
  bridge/wire.cpp
  bridge/workspace.cpp)
target_link_libraries(ranksim_python PUBLIC ranksim_harness
                      PRIVATE ranksim_real $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)
