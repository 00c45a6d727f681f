#include "average.hpp"

#include <ranksim/gtest.hpp>

RANK_TEST(SharedLibrary, SeesTheRank, {.ranks = 4}) { EXPECT_EQ(average_rank(), 1.5f); }
