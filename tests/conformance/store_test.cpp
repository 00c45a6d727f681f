#include "tests/conformance/sweep.hpp"

namespace ranksim::tests {
namespace {

class JobStore : public ::testing::TestWithParam<StoreHost> {
 protected:
  static Options options() { return {.ranks = 3, .store = GetParam()}; }

  /// Rank 0 may host the store, so it leaves last.
  void TearDown() override {
    store.ping();
    this_rank().world().barrier();
  }

  Store store = this_rank().store();
};

INSTANTIATE_TEST_SUITE_P(, JobStore, ::testing::Values(StoreHost::external, StoreHost::rank0),
                         [](const auto& test) {
                           return test.param == StoreHost::rank0 ? "rank0" : "external";
                         });

RANK_TEST_P(JobStore, GetWaitsForAnotherRanksSet, options()) {
  const std::string value("any\0bytes\xff", 10);
  if (self.rank() == self.size() - 1) {
    self.compute(10ms);
    store.set("key", value);
  }
  EXPECT_EQ(store.get("key"), value);
}

RANK_TEST_P(JobStore, CompareSetElectsOneRank, options()) {
  const std::string name = std::to_string(self.rank());
  store.add("winners", store.compare_set("leader", "", name) == name ? 1 : 0);
  store.barrier("voted", self.size());
  EXPECT_EQ(store.get("winners"), "1");
}

RANK_TEST_P(JobStore, PrefixesKeepKeysApart, options()) {
  const Store own = store.with_prefix("ranks").with_prefix(std::to_string(self.rank()));
  own.set("key", std::to_string(self.rank()));

  EXPECT_EQ(own.list_keys(), Store::Keys{"key"});
  EXPECT_EQ(store.get("ranks/0/key"), "0");
  EXPECT_FALSE(store.check({"key"}));
}

RANK_TEST_P(JobStore, RanksimsOwnKeysAreOutOfTheProgramsWay, options()) {
  EXPECT_EQ(store.list_keys(), Store::Keys{});
}

RANK_TEST_P(JobStore, AQueueHandsEachItemToOneRank, options()) {
  if (self.rank() == 0) {
    self.compute(10ms);
    for (int item = 0; item < self.size(); ++item) store.queue_push("jobs", std::to_string(item));
  }
  std::optional<std::string> item;
  while (!item) {
    try {
      item = store.queue_pop("jobs");
    } catch (const QueueEmptyError&) {
      continue;  // Another rank was quicker.
    }
  }
  EXPECT_EQ(store.add("taken/" + *item, 1), 1);
}

RANK_TEST_P(JobStore, ItIsStillUsableAfterAWaitTimesOut, options()) {
  EXPECT_ERROR(store.get("absent", {.timeout = 20ms}), TimeoutError,
               "get: timed out after 20 ms, waiting for the key 'absent'");
  EXPECT_THROW(store.wait({"absent"}, {.timeout = 20ms}), StoreError);
  EXPECT_EQ(store.add(std::to_string(self.rank()), 5), 5);
}

RANK_TEST(StoreLimits, TheLargestValueFitsAndALargerIsRefusedBeforeItIsSent,
          {.ranks = 1, .expect = Expectation{"usage"}}) {
  const Store store = self.store();
  const std::string largest(std::size_t{8} << 20U, 'v');

  EXPECT_ERROR(store.set("key", largest + "v"), UsageError, "at most 8388608 bytes, got 8388609");
  EXPECT_ERROR(store.get(std::string(8192, 'k')), UsageError,
               "at most 8192 bytes with its prefixes, got 8");
  EXPECT_ERROR(store.check(Store::Keys(8400, std::string(8000, 'k'))), UsageError,
               "keys of at most 67108864 bytes in all");
  store.set("key", largest);

  EXPECT_TRUE(store.get("key") == largest);
}

RANK_TEST(OwnStore, ClientsRetryUntilItsServerIsUp, {.ranks = 3}) {
  // The port is chosen first, and listened on later.
  if (self.rank() == 0) self.store().set("address", self.net().listen().address().to_string());
  const Address address = Address::parse(self.store().get("address"));
  std::optional<StoreServer> server;
  if (self.rank() == 0) {
    self.compute(100ms);
    server.emplace(StoreServerOptions{.port = address.port});
  }

  const StoreClient client(address, {.count_as_worker = true});
  if (server) server->wait_for_workers(self.size());

  EXPECT_EQ(client.num_keys(), 1);
  self.world().barrier();
}

}  // namespace
}  // namespace ranksim::tests
