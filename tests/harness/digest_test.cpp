#include <cmath>
#include <set>

#include "tests/support/expectations.hpp"

namespace ranksim::tests {
namespace {

TEST(Digest, TellsApartRunsThatDifferInOneValue) {
  const auto digest_with = [](double value, std::int64_t place) {
    return run({},
               [=](Rank& self) {
                 const Tensor grad = self.zeros({100'000});
                 if (self.rank() == 1) grad.narrow(place, 1).fill(value);
                 self.world().all_reduce(grad);
               })
        .digest;
  };
  const std::set digests{digest_with(0, 0), digest_with(1, 0), digest_with(1, 54'321),
                         digest_with(1, 99'999), digest_with(std::nan(""), 0)};
  EXPECT_EQ(digests.size(), 5U);
  EXPECT_TRUE(digests.contains(digest_with(1, 54'321)));
}

}  // namespace
}  // namespace ranksim::tests
