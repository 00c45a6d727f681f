#include "tests/emulator/tcp_fixture.hpp"

namespace ranksim::tests {
namespace {

RANK_TEST(TcpPorts, APortIsInUseOnItsOwnHostOnly, {.ranks = 3, .cluster = {.ranks_per_host = 2}}) {
  const Listener first = self.rank() == 0 ? self.net().listen(test_port) : Listener();
  self.world().barrier();

  if (self.rank() == 1) {
    EXPECT_ERROR(self.net().listen(test_port), NetworkError,
                 "listening on host0:7000: address in use, by rank 0");
  } else if (self.rank() == 2) {
    EXPECT_EQ(self.net().listen(test_port).address(), (Address{"host1", test_port}));
  }
  self.world().barrier();
}

RANK_TEST(TcpPorts, AClosedListenersPortIsFreeWhileItsConnectionsLiveOn, {.ranks = 1}) {
  const Listener listener = self.net().listen(test_port);
  Socket client = self.net().connect({"localhost", test_port});
  Socket server = listener.accept();

  listener.close();

  EXPECT_NO_THROW(self.net().listen(test_port));
  EXPECT_ERROR(self.net().listen(client.local_address().port), NetworkError,
               "by an outgoing connection");
  send_value(client, 5);
  EXPECT_EQ(recv_value<int>(server), 5);
}

RANK_TEST(TcpPorts, ConnectionsToOnePortAreToldApartByTheirOtherEnds, {.ranks = 1}) {
  const Listener listener = self.net().listen();
  std::array clients{self.net().connect(listener.address()),
                     self.net().connect(listener.address())};
  std::array servers{listener.accept(), listener.accept()};

  send_value(clients[1], 'b');
  send_value(clients[0], 'a');

  EXPECT_EQ(servers[0].local_address(), servers[1].local_address());
  EXPECT_NE(servers[0].peer_address(), servers[1].peer_address());
  EXPECT_EQ(servers[1].peer_address(), clients[1].local_address());
  EXPECT_EQ(recv_value<char>(servers[0]), 'a');
  EXPECT_EQ(recv_value<char>(servers[1]), 'b');
}

RANK_TEST(TcpPorts, RunningOutOfPortsForOnePeerLeavesThemForAnother, {.ranks = 1}) {
  const Listener busy = self.net().listen();
  const Listener idle = self.net().listen();
  std::vector<Socket> open;
  const auto exhaust = [&] {
    while (open.size() < 100'000) {
      open.push_back(self.net().connect(busy.address()));
      open.push_back(busy.accept());
    }
  };

  EXPECT_ERROR(exhaust(), NetworkError, "has no free port left for it");
  EXPECT_GT(open.size(), 2 * 28'000);
  EXPECT_NO_THROW(self.net().connect(idle.address()));
}

RANK_TEST(TcpPorts, AConnectToNobodyIsRefusedAfterARoundTrip, plain_network()) {
  if (self.rank() == 0) return;
  const double time = time_of([&] {
    EXPECT_ERROR(self.net().connect({"host0", test_port}), NetworkError,
                 "connecting to host0:7000: refused");
  });
  EXPECT_EQ(time, 2);
  EXPECT_ERROR(self.net().connect({"host2", test_port}), NetworkError, "there is no host 'host2'");
}

RANK_TEST(TcpPorts, AcceptTimesOut, {.ranks = 1}) {
  EXPECT_ERROR(self.net().listen(test_port).accept({.timeout = 3s}), TimeoutError,
               "accepting on host0:7000: timed out after 3 s");
}

RANK_TEST(TcpPorts, BadArgumentsAreRefused, {.ranks = 1, .expect = Expectation{"usage"}}) {
  const Listener listener = self.net().listen();
  listener.close();
  EXPECT_ERROR(listener.accept(), UsageError, "expected an open Listener, but it was closed");
  EXPECT_ERROR(self.net().listen(65536), UsageError, "a port from 0 to 65535, got 65536");
  EXPECT_ERROR(self.net().listen(0, 0), UsageError, "a backlog of 1 or more, got 0");
  EXPECT_ERROR(self.net().connect({"host0", 0}), UsageError, "a port from 1 to 65535, got 0");
  EXPECT_ERROR(Address::parse("host0"), UsageError, "expected HOST:PORT, got 'host0'");
}

/// A listener whose backlog of two is full.
class FullBacklog : public ::testing::Test {
 protected:
  static Options with(BacklogOverflow overflow) {
    return {.ranks = 1, .cluster = {.overflow = overflow}};
  }
  Socket connect(CallOptions options = {}) const {
    return this_rank().net().connect(listener.address(), options);
  }

  Listener listener = this_rank().net().listen(0, 2);
  std::array<Socket, 2> queued{connect(), connect()};
};

RANK_TEST_F(FullBacklog, MayRefuseUntilThereIsRoom, with(BacklogOverflow::refuse)) {
  EXPECT_ERROR(connect(), NetworkError, "refused");
  listener.accept();
  EXPECT_NO_THROW(connect());
}

RANK_TEST_F(FullBacklog, MayResetAfterTheConnect, with(BacklogOverflow::reset)) {
  Socket socket = connect();
  EXPECT_ERROR(recv_value<char>(socket), NetworkError, "reset");
}

RANK_TEST_F(FullBacklog, MayDropUntilTheClientGivesUpAsLinuxDoes, with(BacklogOverflow::drop)) {
  EXPECT_NEAR(time_of([&] { EXPECT_THROW(connect({.timeout = 5s}), TimeoutError); }), 5'000, 1);
  EXPECT_NEAR(time_of([&] { EXPECT_THROW(connect(), TimeoutError); }), 127'000, 1);
}

RANK_TEST_F(FullBacklog, IsResetWhenItsListenerCloses, with(BacklogOverflow::drop)) {
  listener.close();
  EXPECT_ERROR(recv_value<char>(queued[1]), NetworkError, "reset");
}

RANK_TEST(TcpPorts, TheClusterCapsABacklogAndADroppedConnectIsRetried,
          {.cluster = {.backlog = 1}}) {
  const Listener listener = self.rank() == 0 ? self.net().listen(test_port, 100) : Listener();
  align_clocks(self);
  if (self.rank() == 0) {
    self.compute(2s);
    listener.accept();
    listener.accept();
  } else {
    const Socket first = self.net().connect({"host0", test_port});
    // It is dropped at once and after 1 s, and gets in 2 s later.
    EXPECT_NEAR(time_of([&] { self.net().connect({"host0", test_port}); }), 3'000, 1);
  }
}

}  // namespace
}  // namespace ranksim::tests
