#include <algorithm>

#include "tests/support/expectations.hpp"
#include "tests/support/vectors.hpp"

namespace ranksim::tests {
namespace {

/// Reads back what was written, a few bytes at a time, with interrupts in between.
class AwkwardPipe final : public ByteStream {
 public:
  explicit AwkwardPipe(std::uint64_t seed = 0) : random_(seed) {}

  IoResult read_some(std::span<std::byte> bytes, Site) override {
    if (random_.below(3) == 0) return {IoStatus::interrupted};
    if (data.empty()) return {when_empty};
    const auto count = static_cast<std::ptrdiff_t>(few(std::min(bytes.size(), data.size())));
    std::copy_n(data.begin(), count, bytes.begin());
    data.erase(data.begin(), data.begin() + count);
    return {IoStatus::ok, static_cast<std::size_t>(count)};
  }

  IoResult write_some(std::span<const std::byte> bytes, bool more, Site) override {
    if (random_.below(3) == 0) return {IoStatus::interrupted};
    if (write_status != IoStatus::ok) return {write_status};
    const std::size_t count = few(bytes.size());
    for (const std::byte byte : bytes.first(count)) {
      data.push_back(byte);
      hints += more ? 'm' : '.';
    }
    return {IoStatus::ok, count};
  }

  std::string peer_name() const override { return "the pipe"; }

  std::vector<std::byte> data;
  std::string hints;  // One for each byte written.
  IoStatus when_empty = IoStatus::closed;
  IoStatus write_status = IoStatus::ok;

 private:
  std::size_t few(std::size_t most) { return 1 + random_.below(std::min<std::size_t>(most, 5)); }

  Random random_;
};

static_assert(!WireValue<std::string_view> && !WireValue<std::span<int>> && !WireValue<int*>);

TEST(Framing, EverythingSurvivesShortTransfersAndInterrupts) {
  const std::string text("with\0nul", 8);
  for (std::uint64_t seed = 0; seed < 100; ++seed) {
    AwkwardPipe pipe(seed);
    send_value(pipe, 2.5);
    send_vector(pipe, counting(20));
    send_vector(pipe, Ints{});
    send_string(pipe, text);
    send_bytes(pipe, bytes_of("end"));

    EXPECT_EQ(recv_value<double>(pipe), 2.5);
    EXPECT_EQ(recv_vector<int>(pipe), counting(20));
    EXPECT_EQ(recv_vector<int>(pipe), Ints{});
    EXPECT_EQ(recv_string(pipe), text);
    EXPECT_EQ((recv_value<std::array<char, 3>>(pipe)), (std::array{'e', 'n', 'd'}));
  }
}

TEST(Framing, ASequenceFollowsItsElementCount) {
  AwkwardPipe pipe;
  send_vector(pipe, std::vector<std::uint16_t>{1, 2});
  EXPECT_EQ(to_hex(pipe.data), "020000000000000001000200");
}

TEST(Framing, TheMoreHintCoversAllButTheEndOfAMessage) {
  AwkwardPipe pipe;
  send_string(pipe, "ab", true);
  send_string(pipe, "cd");
  send_string(pipe, "");
  EXPECT_EQ(pipe.hints,
            "mmmmmmmmmm"
            "mmmmmmmm.."
            "........");
}

TEST(Framing, ACloseIsANetworkErrorAndSilenceATimeoutError) {
  AwkwardPipe pipe;
  send_bytes(pipe, bytes_of("abc"));
  EXPECT_ERROR(recv_value<double>(pipe), NetworkError,
               "reading from the pipe: the connection was closed after 3 of 8 bytes");
  pipe.when_empty = IoStatus::would_block;
  EXPECT_ERROR(recv_string(pipe), TimeoutError, "timed out after 0 of 8 bytes");
  pipe.when_empty = IoStatus::ok;
  EXPECT_ERROR(recv_string(pipe), NetworkError, "closed");
  pipe.write_status = IoStatus::reset;
  EXPECT_ERROR(send_value(pipe, 1), NetworkError, "writing to the pipe: the connection was reset");
}

TEST(Framing, ALengthOverTheLimitIsRefusedBeforeAnythingIsAllocated) {
  AwkwardPipe pipe;
  // The first would exhaust memory, and the second, times 8 bytes, wraps around to 8.
  for (const std::uint64_t count : {std::uint64_t{1} << 50U, (std::uint64_t{1} << 61U) + 1}) {
    send_value(pipe, count);
    EXPECT_ERROR(recv_vector<double>(pipe), NetworkError, "over the limit of 1073741824 bytes");
  }
  send_string(pipe, "four");
  send_string(pipe, "five!");
  EXPECT_EQ(recv_string(pipe, 4), "four");
  EXPECT_ERROR(recv_string(pipe, 4), NetworkError, "over the limit of 4 bytes");
}

TEST(Framing, ALongMessageTakesMemoryOnlyAsItArrives) {
  AwkwardPipe pipe;
  send_value(pipe, std::uint64_t{1} << 50U);
  send_value(pipe, 'x');
  EXPECT_ERROR(recv_string(pipe, UINT64_MAX), NetworkError, "after 1 of 1125899906842624 bytes");
}

}  // namespace
}  // namespace ranksim::tests
