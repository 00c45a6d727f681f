find_package(ranksim REQUIRED)
