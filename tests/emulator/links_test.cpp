#include <set>

#include "tests/emulator/tcp_fixture.hpp"

namespace ranksim::tests {
namespace {

constexpr std::size_t two_milliseconds_worth = 2'000'000;

/// Each pair is a sender and a receiver. Returns how long this rank took to receive.
double transfer_between(Rank& self, const std::vector<std::pair<int, int>>& pairs) {
  std::vector<Socket> sockets;
  sockets.reserve(pairs.size());
  for (const auto& [from, to] : pairs) sockets.push_back(connect_ranks(self, from, to));
  return time_of([&] {
    for (std::size_t index = 0; index < pairs.size(); ++index) {
      if (self.rank() == pairs[index].first) send_zeros(sockets[index], two_milliseconds_worth);
    }
    for (std::size_t index = 0; index < pairs.size(); ++index) {
      if (self.rank() == pairs[index].second) receive_all(sockets[index], two_milliseconds_worth);
    }
  });
}

Options two_hosts_of_two() {
  Options options = plain_network(4);
  options.cluster.ranks_per_host = 2;
  options.cluster.intra_host = {.latency = 100us, .bandwidth = 4e9};
  return options;
}

RANK_TEST(Links, ATransferTakesItsLatencyAndItsSizeOverTheBandwidth, plain_network()) {
  EXPECT_EQ(transfer_between(self, {{0, 1}}), self.rank() == 1 ? 1 + 2 : 0);
}

RANK_TEST(Links, TheTwoDirectionsDoNotCompete, plain_network()) {
  EXPECT_EQ(transfer_between(self, {{0, 1}, {1, 0}}), 1 + 2);
}

RANK_TEST(Links, FlowsBetweenTwoHostsShareTheBandwidthFairly, two_hosts_of_two()) {
  EXPECT_NEAR(transfer_between(self, {{0, 2}, {1, 3}}), self.rank() >= 2 ? 1 + 4 : 0, 0.15);
}

RANK_TEST(Links, FlowsIntoOneHostShareItsLink, plain_network(4)) {
  EXPECT_NEAR(transfer_between(self, {{1, 0}, {2, 0}, {3, 0}}), self.rank() == 0 ? 1 + 6 : 0, 0.15);
}

RANK_TEST(Links, RanksOfOneHostUseTheirOwnLinks, two_hosts_of_two()) {
  EXPECT_NEAR(transfer_between(self, {{0, 1}, {2, 3}}), self.rank() % 2 == 1 ? 0.1 + 0.5 : 0,
              0.001);
}

TEST(Links, TheSeedAddsJitterUpToItsBound) {
  for (const Jitter jitter : {Jitter(0.5), Jitter(500us)}) {
    std::set<double> times;
    Options options = plain_network();
    options.cluster.jitter = jitter;
    for (options.seed = 0; times.size() < 20 && options.seed < 30;
         options.seed = *options.seed + 1) {
      run(options, [&](Rank& self) {
        Socket socket = connect_ranks(self);
        if (self.rank() == 0) send_value(socket, 'a');
        if (self.rank() == 1) times.insert(time_of([&] { recv_value<char>(socket); }));
      });
    }
    EXPECT_EQ(times.size(), 20);
    EXPECT_GE(*times.begin(), 1);
    EXPECT_GT(*times.rbegin(), 1.3);
    EXPECT_LE(*times.rbegin(), 1.501);
  }
}

RANK_TEST(Links, ARingAllReduceRunsAtTheLinksBandwidth, plain_network(4)) {
  align_clocks(self);
  const double time =
      time_of([&] { self.world().all_reduce(self.meta({8'000'000'000}, DType::uint8)); });
  // Each rank sends 2(n - 1)/n of the tensor.
  EXPECT_NEAR(time, 12'000, 50);
}

RANK_TEST(Links, ASmallCallIsNotStuckBehindAMetaTransfer, plain_network()) {
  const ProcessGroup other = self.world().subgroup({0, 1});
  const Work bulk = other.broadcast_async(self.meta({1'000'000'000}), 0);
  self.compute(1s);

  EXPECT_LT(time_of([&] { self.world().barrier(); }), 20);
  EXPECT_NEAR(time_of([&] { bulk.wait(); }), 3'000, 200);
}

TEST(Links, AMetaTensorTakesAsLongAsARealOne) {
  std::array<double, 2> send_times{};
  for (const bool is_meta : {false, true}) {
    run_test(plain_network(), [&](Rank& self) {
      const Tensor tensor = is_meta ? self.meta({5'000'000}) : self.zeros({5'000'000});
      align_clocks(self);
      if (self.rank() == 0)
        send_times.at(is_meta ? 1 : 0) = time_of([&] { self.world().send(tensor, 1); });
      if (self.rank() == 1) self.world().recv(tensor, 0);
    });
  }
  EXPECT_GT(send_times[0], 15);
  EXPECT_NEAR(send_times[1], send_times[0], 1.5);
}

}  // namespace
}  // namespace ranksim::tests
