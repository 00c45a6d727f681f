#include <fmt/core.h>

#include <array>
#include <deque>

#include "core/store/service.hpp"
#include "core/support/hash.hpp"
#include "tests/fuzz/memory_sockets.hpp"
#include "tests/fuzz/target.hpp"
#include "tests/support/vectors.hpp"

// An input is what some clients send, in turn. Each piece begins with `piece_mark` and a byte of
// `PieceFlags`.
namespace ranksim::fuzz {
namespace {

namespace store = detail::store;

constexpr char piece_mark = '\xFE';
enum PieceFlags : unsigned { which_client = 3, closes_after = 4, does_not_validate = 8 };

const std::string validate_request = tests::from_hex("00cef7853c");

/// A server, and the clients that have connected to it.
class Session {
 public:
  explicit Session(std::optional<Random> chopper)
      : listener_(new MemoryListener(chopper)),
        service_(std::unique_ptr<detail::RawListener>(listener_),
                 [this](int rank, const detail::Event::Detail& event) { note(rank, event); }) {}

  void play(std::string_view input) {
    std::array<Wire*, which_client + 1> clients{};
    while (input.size() >= 2) {
      const auto flags = static_cast<unsigned char>(input[1]);
      const std::string_view piece = input.substr(0, input.find(piece_mark, 2)).substr(2);
      input.remove_prefix(2 + piece.size());
      Wire*& client = clients[flags & which_client];
      if (client == nullptr || client->has_hung_up)
        client = &connect((flags & does_not_validate) == 0);
      client->is_shut = (flags & closes_after) != 0;
      client->send(piece);
      for (Wire* const other : clients) {
        if (other != nullptr) other->send({});
      }
    }
  }

  /// What the server has done and holds, other than its replies.
  std::string state() const {
    std::string text = audit_;
    const store::Database& database = service_.database();
    for (const std::string& key : database.keys()) text += key + "=" + *database.find(key) + "\n";
    for (const auto& [key, queue] : database.queues()) {
      for (const std::string& value : queue) text += fmt::format("{}<{}\n", key, value);
    }
    return text;
  }

  const std::deque<Wire>& wires() const { return wires_; }

  bool serves_a_newcomer() {
    std::string request;
    std::string reply;
    store::put(request, store::Query::set);
    store::put_string(request, "/k");
    store::put_string(request, "new");
    store::put(request, store::Query::get);
    store::put_string(request, "/k");
    store::put_string(reply, "new");
    Wire& wire = connect(true);
    wire.send(request);
    return wire.received == reply;
  }

 private:
  Wire& connect(bool validates) {
    Wire& wire = wires_.emplace_back();
    listener_->connect(wire, static_cast<int>(wires_.size()));
    if (validates) wire.send(validate_request);
    return wire;
  }

  void note(int rank, const detail::Event::Detail& event) {
    if (const auto* served = std::get_if<detail::StoreServed>(&event))
      audit_ += fmt::format("{} {} {}\n", rank, static_cast<int>(served->use), served->key);
  }

  std::deque<Wire> wires_;
  std::string audit_;
  MemoryListener* listener_;
  store::Service service_;
};

void test_store(std::string_view input) {
  Session whole(std::nullopt);
  Session chopped{Random(detail::hash_text(input))};
  whole.play(input);
  chopped.play(input);
  require(whole.state() == chopped.state() && whole.wires().size() == chopped.wires().size(),
          "requests do the same however they are cut up");
  for (std::size_t index = 0; index < whole.wires().size(); ++index) {
    const Wire& one = whole.wires()[index];
    const Wire& other = chopped.wires()[index];
    // The server does not wait for its last replies to leave before it hangs up.
    require(one.has_hung_up == other.has_hung_up &&
                (one.has_hung_up ? one.received.starts_with(other.received)
                                 : one.received == other.received),
            "replies are the same however they are cut up");
  }
  require(chopped.serves_a_newcomer(), "the next client is served");
}

std::string piece_of(unsigned flags, const nlohmann::json& hex) {
  return std::string{piece_mark, static_cast<char>(flags)} +
         tests::from_hex(hex.get<std::string>());
}

std::vector<std::string> store_seeds() {
  std::vector<std::string> seeds;
  for (const nlohmann::json& transcript : tests::vectors("store")["server"]) {
    std::string& seed = seeds.emplace_back();
    for (const nlohmann::json& step : transcript["steps"]) {
      const auto name = static_cast<unsigned char>(step["conn"].get<std::string>()[0]);
      seed += piece_of(name & which_client, step["request"]);
    }
  }
  for (const nlohmann::json& transcript : tests::vectors("store")["client"]) {
    std::string& seed = seeds.emplace_back();
    for (const nlohmann::json& step : transcript["steps"]) {
      for (const nlohmann::json& pair : step["wire"]) seed += piece_of(does_not_validate, pair[0]);
    }
  }
  return seeds;
}

}  // namespace

Target store_target() { return {"store", test_store, store_seeds, false}; }

}  // namespace ranksim::fuzz
