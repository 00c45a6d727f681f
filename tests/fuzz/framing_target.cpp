#include <algorithm>
#include <array>
#include <ranksim/errors.hpp>
#include <ranksim/framing.hpp>
#include <ranksim/random.hpp>

#include "core/support/hash.hpp"
#include "tests/fuzz/target.hpp"

// An input is a stream of messages, each behind a byte that says how to receive it.
namespace ranksim::fuzz {
namespace {

/// Reads from `input`, and writes to `output`. With a seed, a few bytes at a time.
class MemoryStream final : public ByteStream {
 public:
  MemoryStream(std::string_view bytes, IoStatus at_end, std::optional<Random> chopper)
      : input(bytes), at_end_(at_end), chopper_(chopper) {}

  IoResult read_some(std::span<std::byte> bytes, Site) override {
    if (input.empty()) return {at_end_};
    const IoResult result = move_some_of(std::min(bytes.size(), input.size()));
    input.remove_prefix(input.copy(reinterpret_cast<char*>(bytes.data()), result.bytes));
    return result;
  }

  IoResult write_some(std::span<const std::byte> bytes, bool, Site) override {
    const IoResult result = move_some_of(bytes.size());
    output.append(reinterpret_cast<const char*>(bytes.data()), result.bytes);
    return result;
  }

  std::string peer_name() const override { return "the fuzzer"; }

  std::string_view input;
  std::string output;

 private:
  IoResult move_some_of(std::size_t bytes) {
    if (chopper_) bytes = std::min(bytes, chopper_->below(12));
    return {bytes == 0 ? IoStatus::interrupted : IoStatus::ok, bytes};
  }

  IoStatus at_end_;
  std::optional<Random> chopper_;
};

template <class Element>
void echo_vector(MemoryStream& stream, std::uint64_t limit) {
  const std::vector<Element> values = recv_vector<Element>(stream, limit);
  require(values.size() * sizeof(Element) <= limit, "a vector is within its limit");
  send_vector(stream, values);
}

void echo_message(MemoryStream& stream) {
  const auto kind = recv_value<std::uint8_t>(stream);
  send_value(stream, kind, true);
  const std::uint64_t limit = kind < 128 ? default_frame_limit_bytes : kind - 128U;
  switch (kind % 6) {
    case 0: send_string(stream, recv_string(stream, limit)); break;
    case 1: echo_vector<std::uint16_t>(stream, limit); break;
    case 2: echo_vector<double>(stream, limit); break;
    case 3: echo_vector<std::array<char, 3>>(stream, limit); break;
    case 4: send_value(stream, recv_value<std::uint32_t>(stream)); break;
    default: send_value(stream, recv_value<std::int64_t>(stream));
  }
}

/// Sends each message back. Returns the error that ended that, and what had been sent.
std::string echo_all(std::string_view input, std::optional<Random> chopper) {
  constexpr std::array ends{IoStatus::closed, IoStatus::reset, IoStatus::would_block, IoStatus::ok};
  MemoryStream stream(input, ends[input.size() % ends.size()], chopper);
  try {
    while (true) {
      echo_message(stream);
      require(stream.output == input.substr(0, input.size() - stream.input.size()),
              "a message is sent as the bytes that it was received from");
    }
  } catch (const CommError& error) {
    return error.what() + stream.output;
  }
}

void test_framing(std::string_view input) {
  require(echo_all(input, std::nullopt) == echo_all(input, Random(detail::hash_text(input))),
          "the result is the same however the stream is cut up");
}

std::vector<std::string> framing_seeds() {
  MemoryStream stream({}, IoStatus::closed, std::nullopt);
  const auto tagged = [&](std::uint8_t kind) -> ByteStream& {
    send_value(stream, kind);
    return stream;
  };
  send_string(tagged(0), "text");
  send_vector<std::uint16_t>(tagged(1), {1, 2, 3});
  send_vector<double>(tagged(2), {0.5});
  send_vector<std::array<char, 3>>(tagged(3), {{'a', 'b', 'c'}});
  send_value<std::uint32_t>(tagged(4), 7);
  send_value<std::int64_t>(tagged(5), -7);
  send_string(tagged(132), "four");
  return {stream.output};
}

}  // namespace

Target framing_target() { return {"framing", test_framing, framing_seeds, false}; }

}  // namespace ranksim::fuzz
