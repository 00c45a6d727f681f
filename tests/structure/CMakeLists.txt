ranksim_python_test(structure.Folders folders_test.py)
ranksim_python_test(structure.Kinds kinds_test.py)

# The Python package is installed by itself, so it states the version too.
add_test(NAME structure.OneVersion COMMAND grep -Fx "version = \"${PROJECT_VERSION}\""
                                           ${PROJECT_SOURCE_DIR}/python/pyproject.toml)
