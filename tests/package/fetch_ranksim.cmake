include(FetchContent)
FetchContent_Declare(ranksim GIT_REPOSITORY ${RANKSIM_URL} GIT_TAG ${RANKSIM_COMMIT})
FetchContent_MakeAvailable(ranksim)
