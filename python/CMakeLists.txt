# The package is compiled in, so that `ranksim exec` needs nothing installed but PyTorch.
set(modules
    bridge/sitecustomize.py
    ranksim/__init__.py
    ranksim/_clock.py
    ranksim/_errors.py
    ranksim/_founding.py
    ranksim/_group.py
    ranksim/_hooks.py
    ranksim/_link.py
    ranksim/_nursery.py
    ranksim/_objects.py
    ranksim/_patches.py
    ranksim/_pytest.py
    ranksim/_rank.py
    ranksim/_report.py
    ranksim/_run.py
    ranksim/_sites.py
    ranksim/_startup.py
    ranksim/_store.py
    ranksim/_tensors.py
    ranksim/_work.py)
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
  bridge/group_desk.cpp
  bridge/keeper.cpp
  bridge/launcher.cpp
  bridge/mirror.cpp
  bridge/proxy.cpp
  bridge/rank_process.cpp
  bridge/sites.cpp
  bridge/store_desk.cpp
  bridge/wire.cpp
  bridge/workspace.cpp)
target_link_libraries(ranksim_python PUBLIC ranksim_harness
                      PRIVATE ranksim_real $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)
