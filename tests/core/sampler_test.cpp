#include "tests/support/expectations.hpp"
#include "tests/support/vectors.hpp"

namespace ranksim::tests {
namespace {

using nlohmann::json;
using Indices = std::vector<std::int64_t>;

std::uint64_t unsigned_in(const json& text) { return std::stoull(text.get<std::string>()); }

void expect_shares(const json& recorded, const std::string& mode) {
  const SamplerOptions options{.shuffle = recorded["shuffle"],
                               .seed = unsigned_in(recorded["seed"]),
                               .drop_last = recorded["drop_last"],
                               .pad = !mode.ends_with("unpadded"),
                               .contiguous = mode.starts_with("contiguous")};
  const std::int64_t size = recorded["size"];
  Ints unpadded;
  for (int rank = 0; rank < recorded["world"]; ++rank) {
    DistributedSampler sampler(size, recorded["world"], rank, options);
    sampler.set_epoch(recorded["epoch"]);
    const Indices expected = recorded[mode][static_cast<std::size_t>(rank)];
    ASSERT_EQ(sampler.indices(), expected) << mode << ", rank " << rank << " of " << recorded;
    ASSERT_EQ(sampler.size(), std::ssize(expected));
    unpadded.insert(unpadded.end(), expected.begin(), expected.end() - sampler.padding());
    ASSERT_EQ(sampler.dropped(), options.drop_last ? size % recorded["world"].get<int>() : 0);
  }
  std::ranges::sort(unpadded);
  if (!options.drop_last) {
    EXPECT_EQ(unpadded, counting(recorded["size"])) << mode;
  }
}

TEST(Sampler, DealsAsPyTorchDoesInEveryMode) {
  int lists = 0;
  for (const json& each : vectors("sampler")["cases"]) {
    for (const char* mode : {"strided", "contiguous", "strided_unpadded", "contiguous_unpadded"}) {
      if (!each.contains(mode)) continue;
      expect_shares(each, mode);
      ++lists;
    }
  }
  EXPECT_EQ(lists, 340);
}

TEST(Sampler, ShufflesAsRandpermDoesAbove2To24Too) {
  ASSERT_EQ(vectors("sampler")["permutations"].size(), 9U);
  for (const json& each : vectors("sampler")["permutations"]) {
    if (is_sanitized && each["size"] > 1'000'000) continue;  // It would take a minute there.
    const Indices order =
        DistributedSampler(each["size"], 1, 0, {.seed = unsigned_in(each["seed"])}).indices();
    std::uint64_t checksum = 0;
    std::uint64_t weight = 0;
    for (const std::int64_t index : order) checksum += ++weight * static_cast<std::uint64_t>(index);
    EXPECT_EQ(checksum, unsigned_in(each["checksum"])) << each["size"];
    EXPECT_EQ(Indices(order.begin(), order.begin() + 8), each["head"].get<Indices>());
    EXPECT_EQ(Indices(order.end() - 8, order.end()), each["tail"].get<Indices>());
  }
}

TEST(Sampler, ChangesItsMethodAtTheSizeAtWhichPyTorchDoes) {
  if (!env_flag("RANKSIM_LARGE_TESTS").value_or(false))
    GTEST_SKIP() << "it takes 900 MB and 20 s; set RANKSIM_LARGE_TESTS=1";
  const auto head_of = [](std::int64_t size) {
    const int replicas = static_cast<int>(size / 4);
    return DistributedSampler(size, replicas, 0, {.seed = 7, .drop_last = true, .contiguous = true})
        .indices();
  };
  EXPECT_EQ(head_of(214748363), (Indices{112993252, 117420445, 128500308, 81485129}));
  EXPECT_EQ(head_of(214748364), (Indices{93268064, 63068233, 165770247, 155513421}));
}

TEST(Sampler, HasExactLengthsForLargeDataSets) {
  ASSERT_EQ(vectors("sampler")["lengths"].size(), 16U);
  for (const json& each : vectors("sampler")["lengths"]) {
    EXPECT_EQ(DistributedSampler(each["size"], each["world"], 0).size(), each["padded"]);
    EXPECT_EQ(DistributedSampler(each["size"], each["world"], 0, {.drop_last = true}).size(),
              each["drop_last"]);
  }
  const DistributedSampler last(INT64_MAX, 5, 4, {.contiguous = true});
  EXPECT_EQ(last.size(), (INT64_MAX / 5) + 1);
  EXPECT_EQ(last.padding(), 3);
}

TEST(Sampler, NeedsMemoryForItsShareAloneUnlessItShuffles) {
  constexpr std::int64_t size = (std::int64_t{1} << 40U) + 1;
  const Indices share = DistributedSampler(size, 1 << 30, 5, {.shuffle = false}).indices();
  ASSERT_EQ(share.size(), 1025U);
  EXPECT_EQ(share[1023], (std::int64_t{1023} << 30U) + 5);
  EXPECT_EQ(share[1024], 4);
}

RANK_TEST(Sampler, IsForTheCallingRankByDefaultAndLeavesItsRandomNumbersAlone, {.ranks = 3}) {
  Random untouched = self.random();
  EXPECT_EQ(DistributedSampler(12, {.seed = 5}).indices(),
            DistributedSampler(12, 3, self.rank(), {.seed = 5}).indices());
  EXPECT_EQ(self.random().next(), untouched.next());
}

TEST(Sampler, RefusesBadArguments) {
  EXPECT_ERROR(DistributedSampler(8, 4, 4), UsageError, "expected a rank from 0 to 3, got 4");
  EXPECT_ERROR(DistributedSampler(8, 4, -1), UsageError, "got -1");
  EXPECT_ERROR(DistributedSampler(8, 0, 0), UsageError, "expected 1 replica or more, got 0");
  EXPECT_ERROR(DistributedSampler(-1, 4, 0), UsageError, "expected a size of 0 or more");
  EXPECT_ERROR(DistributedSampler(8, 4, 0, {.drop_last = true, .pad = false}), UsageError,
               "got both");
  EXPECT_ERROR(DistributedSampler(8), UsageError, "outside one, pass the number of replicas");
  EXPECT_ERROR(DistributedSampler(INT64_MAX, 1, 0).indices(), UsageError,
               "cannot allocate the order");
}

}  // namespace
}  // namespace ranksim::tests
