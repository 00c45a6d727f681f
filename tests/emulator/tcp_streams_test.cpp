#include <set>

#include "tests/emulator/tcp_fixture.hpp"

namespace ranksim::tests {
namespace {

TEST(TcpStreams, BytesArriveInOrderWhateverTheJitterAndBuffer) {
  for (std::uint64_t seed = 0; seed < 20; ++seed) {
    const Cluster cluster{.jitter = 50us, .socket_buffer = std::int64_t{16} << seed};
    run_test({.seed = seed, .cluster = cluster}, [](Rank& self) {
      Socket socket = connect_ranks(self);
      for (int message = 0; message < 40; ++message) {
        const Ints values = counting(message * message, message);
        if (self.rank() == 0) send_vector(socket, values, message % 3 == 1);
        if (self.rank() == 1) {
          ASSERT_EQ(recv_vector<int>(socket), values);
        }
      }
    });
  }
}

TEST(TcpStreams, TheSeedCutsReadsAndWritesShort) {
  std::set<std::size_t> written;
  std::set<std::size_t> read;
  for (std::uint64_t seed = 0; seed < 60; ++seed) {
    run({.seed = seed}, [&](Rank& self) {
      Socket socket = connect_ranks(self);
      std::array<std::byte, 1000> bytes{};
      if (self.rank() == 0) {
        written.insert(socket.write(bytes));
        send_bytes(socket, bytes);
      } else {
        self.compute(1s);
        read.insert(socket.read(bytes));
      }
    });
  }
  for (const auto& sizes : {written, read}) {
    EXPECT_GT(sizes.size(), 3);
    EXPECT_GT(*sizes.begin(), 0);
    EXPECT_EQ(*sizes.rbegin(), 1000);
  }
}

RANK_TEST(TcpStreams, AFullBufferBlocksTheWriterUntilTheReaderReads,
          {.cluster = {.socket_buffer = 1000}}) {
  Socket socket = connect_ranks(self);
  if (self.rank() == 0) {
    EXPECT_EQ(time_of([&] { send_zeros(socket, 1000); }), 0);
    socket.set_timeout(1s);
    EXPECT_ERROR(send_zeros(socket, 1), TimeoutError, "timed out after 0 of 1 byte");
    socket.set_timeout(no_timeout);
    EXPECT_NEAR(time_of([&] { send_zeros(socket, 1); }), 4'000, 1);
  } else {
    self.compute(5s);
    receive_all(socket, 1001);
  }
}

RANK_TEST(TcpStreams, AfterAHalfCloseTheOtherDirectionStillWorks) {
  Socket socket = connect_ranks(self);
  std::array<std::byte, 1> byte{};
  if (self.rank() == 0) {
    send_string(socket, "question");
    socket.shutdown_write();
    EXPECT_ERROR(socket.write(byte), NetworkError, "closed");
    EXPECT_EQ(recv_string(socket), "answer");
  } else {
    EXPECT_EQ(recv_string(socket), "question");
    EXPECT_EQ(socket.read(byte), 0);
    send_string(socket, "answer");
  }
}

RANK_TEST(TcpStreams, WhatARankSentIsStillDeliveredAfterItEnds, plain_network()) {
  Socket socket = connect_ranks(self);
  if (self.rank() == 0) {
    send_zeros(socket, 1'000'000);
  } else {
    EXPECT_NO_THROW(receive_all(socket, 1'000'000));
    EXPECT_ERROR(recv_value<int>(socket), NetworkError,
                 "the connection was closed after 0 of 4 bytes");
  }
}

RANK_TEST(TcpStreams, AResetDropsWhatWasNotYetSentAndFailsBothDirections, plain_network()) {
  Socket socket = connect_ranks(self);
  if (self.rank() == 0) {
    send_zeros(socket, 1'000'000);
    socket.reset();
  } else {
    EXPECT_ERROR(receive_all(socket, 1'000'000), NetworkError, "the connection was reset");
    EXPECT_ERROR(send_zeros(socket, 1), NetworkError, "the connection was reset");
  }
}

RANK_TEST(TcpStreams, ClosingWithUnreadDataResets) {
  Socket socket = connect_ranks(self);
  if (self.rank() == 0) {
    self.compute(1s);
    socket.close();
  } else {
    send_value(socket, 1);
    EXPECT_ERROR(recv_value<int>(socket), NetworkError, "reset");
  }
}

RANK_TEST(TcpStreams, TheFirstWriteToAClosedPeerSucceedsAndALaterOneFails) {
  Socket socket = connect_ranks(self);
  if (self.rank() == 0) return;
  self.compute(1s);
  EXPECT_NO_THROW(send_value(socket, 'a'));
  self.compute(1s);
  EXPECT_ERROR(send_value(socket, 'b'), NetworkError, "reset");
}

RANK_TEST(TcpStreams, AReadTimesOutAndTheSocketStaysUsable, {.timeout = 2s}) {
  Socket socket = connect_ranks(self);
  if (self.rank() == 0) {
    EXPECT_EQ(time_of([&] { EXPECT_THROW(recv_value<int>(socket), TimeoutError); }), 2'000);
    EXPECT_EQ(recv_value<int>(socket), 7);
  } else {
    self.compute(3s);
    send_value(socket, 7);
  }
}

RANK_TEST(TcpStreams, TheMoreHintHoldsAWriteBackUntilTheNextOrFor200Milliseconds, plain_network()) {
  Socket socket = connect_ranks(self);
  if (self.rank() == 0) {
    send_value(socket, 'a', true);
    self.compute(50ms);
    send_value(socket, 'b');
    send_value(socket, 'c', true);
    self.compute(1s);
  } else {
    EXPECT_NEAR(time_of([&] { recv_value<char>(socket); }), 51, 0.01);
    EXPECT_EQ(time_of([&] { recv_value<char>(socket); }), 0);
    EXPECT_NEAR(time_of([&] { recv_value<char>(socket); }), 200, 0.01);
  }
}

}  // namespace
}  // namespace ranksim::tests
