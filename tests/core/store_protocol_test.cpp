#include <algorithm>
#include <map>

#include "tests/support/expectations.hpp"
#include "tests/support/vectors.hpp"

// Replays transcripts of PyTorch's TCPStore: our client against its server's bytes, and its
// client's bytes against our server.
namespace ranksim::tests {
namespace {

using nlohmann::json;

const std::string validate = from_hex("00cef7853c");

std::string bytes_in(const json& hex) { return from_hex(hex.get<std::string>()); }
std::string value_in(const json& value) { return bytes_in(value["hex"]); }
json value_json(const std::string& value) { return {{"hex", to_hex(bytes_of(value))}}; }

std::string receive(Socket& socket, std::size_t count) {
  std::string bytes(count, '\0');
  recv_bytes(socket, std::as_writable_bytes(std::span(bytes)));
  return bytes;
}

/// All that the server sends before it falls silent, and whether it then hung up.
std::pair<std::string, bool> drain(Socket& socket) {
  std::string bytes;
  try {
    while (true) bytes += receive(socket, 1);
  } catch (const TimeoutError&) {
    return {bytes, false};
  } catch (const NetworkError&) {
    return {bytes, true};
  }
}

Socket connect_to(const StoreServer& server) {
  Socket socket = this_rank().net().connect(server.address());
  socket.set_timeout(10ms);
  return socket;
}

/// PyTorch's result, or for a call without one null.
json call(const Store& store, const std::string& name, const json& args) {
  const auto key = [&] { return args[0].get<std::string>(); };
  const auto waiting = [&](std::size_t index) {
    return index < args.size() ? CallOptions{std::chrono::milliseconds(args[index]["ms"])}
                               : CallOptions{};
  };
  if (name == "get") return value_json(store.get(key()));
  if (name == "compare_set")
    return value_json(store.compare_set(key(), value_in(args[1]), value_in(args[2])));
  if (name == "add") return store.add(key(), args[1]);
  if (name == "check") return store.check(args[0]);
  if (name == "delete_key") return store.delete_key(key());
  if (name == "num_keys") return store.num_keys();
  if (name == "list_keys") return store.list_keys();
  if (name == "queue_len") return store.queue_len(key());
  if (name == "queue_pop") return value_json(store.queue_pop(key(), args[1]));
  if (name == "multi_get") {
    json values = json::array();
    for (const std::string& value : store.multi_get(args[0])) values.push_back(value_json(value));
    return values;
  }
  if (name == "set") store.set(key(), value_in(args[1]));
  if (name == "append") store.append(key(), value_in(args[1]));
  if (name == "queue_push") store.queue_push(key(), value_in(args[1]));
  if (name == "wait") store.wait(args[0], waiting(1));
  if (name == "barrier") store.barrier(key(), args[1], waiting(2));
  if (name == "set_timeout") store.set_timeout(waiting(0).timeout.value_or(0s));
  if (name == "multi_set") {
    std::vector<std::string> values;
    for (const json& value : args[1]) values.push_back(value_in(value));
    store.multi_set(args[0], values);
  }
  return nullptr;
}

/// The result, or the name that PyTorch has for the error.
json outcome(const Store& store, const json& step) {
  try {
    json result = call(store, step["call"], step["args"]);
    if (step["call"] == "list_keys") std::sort(result.begin(), result.end());
    return result;
  } catch (const QueueEmptyError&) {
    return "QueueEmptyError";
  } catch (const StoreError&) {
    return "DistStoreError";
  } catch (const UsageError&) {
    return step["wire"].empty() ? "DistStoreError" : "UsageError";  // Refused before sending.
  } catch (const NetworkError&) {
    return "DistNetworkError";
  }
}

void play_client(const json& transcript, const Address& server) {
  const json& steps = transcript["steps"];
  Store store = StoreClient(server, {.count_as_worker = !steps[0]["args"][0].is_null()});
  for (const json& prefix : transcript["prefixes"])
    store = store.with_prefix(prefix.get<std::string>());
  for (std::size_t index = 1; index < steps.size(); ++index) {
    const json& step = steps[index];
    json expected = step.contains("error") ? step["error"] : step["result"];
    if (step["call"] == "list_keys") std::sort(expected.begin(), expected.end());
    EXPECT_EQ(outcome(store, step), expected) << transcript["name"] << step;
  }
}

/// Says only what PyTorch's server said, and only after the very bytes that its client sent.
void play_recorded_server(const json& transcript, Socket client) {
  for (const json& step : transcript["steps"]) {
    for (const json& exchange : step["wire"]) {
      std::string expected = bytes_in(exchange[0]);
      std::string reply = bytes_in(exchange[1]);
      const std::string request = receive(client, expected.size());
      if (expected.starts_with(validate))
        expected.replace(6, 4, reply = request.substr(6));  // The nonce.
      ASSERT_EQ(to_hex(bytes_of(request)), to_hex(bytes_of(expected)))
          << transcript["name"] << step;
      send_bytes(client, bytes_of(reply));
    }
    if (step.value("error", "") == "DistNetworkError") return;
  }
  EXPECT_EQ(drain(client), std::pair(std::string(), true)) << transcript["name"];
}

/// One transcript has a call that PyTorch refuses too.
const Options with_one_refusal{.expect = Expectation{"usage"}};

RANK_TEST(StoreProtocol, OurClientSendsPyTorchsBytes, with_one_refusal) {
  const Listener listener = self.rank() == 0 ? self.net().listen(7000) : Listener();
  self.world().barrier();
  for (const json& transcript : vectors("store")["client"]) {
    if (self.rank() == 0) play_recorded_server(transcript, listener.accept());
    if (self.rank() == 1) play_client(transcript, {"host0", 7000});
  }
}

RANK_TEST(StoreProtocol, OurClientAndServerGivePyTorchsResults, with_one_refusal) {
  for (const json& transcript : vectors("store")["client"]) {
    const StoreServer server;
    play_client(transcript, server.address());
  }
}

void play_requests(const json& transcript) {
  const StoreServer server;
  std::map<std::string, Socket> connections;
  for (const json& step : transcript["steps"]) {
    const auto [entry, is_new] = connections.try_emplace(step["conn"]);
    if (is_new) send_bytes(entry->second = connect_to(server), bytes_of(validate));
    send_bytes(entry->second, bytes_of(bytes_in(step["request"])));

    for (auto& [name, socket] : connections) {
      const auto [reply, hung_up] = drain(socket);
      EXPECT_EQ(to_hex(bytes_of(reply)), step["replies"].value(name, ""))
          << transcript["name"] << step;
      EXPECT_EQ(hung_up, step["conn"] == name && step.contains("closed"))
          << transcript["name"] << step;
    }
    if (step.contains("closed")) connections.erase(entry);
  }
}

TEST(StoreProtocol, OurServerAnswersWithPyTorchsBytesHoweverRequestsAreCutUp) {
  ASSERT_EQ(vectors("store")["server"].size(), 30);
  for (const std::int64_t buffer : {1, 7, 1 << 20}) {
    run_test({.ranks = 1, .cluster = {.socket_buffer = buffer}, .checks = {.drop = {"stale_key"}}},
             [&](Rank&) {
               for (const json& transcript : vectors("store")["server"]) play_requests(transcript);
             });
  }
}

RANK_TEST(StoreProtocol, TheServerHangsUpOnAClientThatDoesNotValidate, {.ranks = 1}) {
  const StoreServer server;
  for (const char* const start : {"00deadbeef", "0d01020304"}) {
    Socket socket = connect_to(server);
    send_bytes(socket, bytes_of(from_hex(start)));
    EXPECT_EQ(drain(socket), std::pair(std::string(), true)) << start;
  }
}

RANK_TEST(StoreProtocol, AClientThatNeverReadsStallsNoOther, {.ranks = 1}) {
  const StoreServer server;
  const StoreClient client(server.address());
  client.set("k", std::string(100'000, 'v'));
  client.ping();
  Socket greedy = connect_to(server);
  send_bytes(greedy, bytes_of(validate));

  for (int gets = 0; gets < 100; ++gets)
    send_bytes(greedy, bytes_of(from_hex("0302000000000000002f6b")));
  self.compute(1s);

  EXPECT_EQ(client.add("n", 1), 1);
  EXPECT_EQ(receive(greedy, std::size_t{100} * 100'008).back(), 'v');
}

RANK_TEST(StoreProtocol, AKeyThatComesJustBeforeTheCancelLeavesTheClientInStep, {.ranks = 1}) {
  // The timeout is shorter than a round trip, so the answer crosses the cancel.
  self.store().set("present", "1");
  EXPECT_THROW(self.store().wait({"present"}, {.timeout = 1us}), StoreTimeoutError);
  EXPECT_EQ(self.store().add("present", 1), 2);
}

RANK_TEST(StoreProtocol, AReplyThatTimesOutEndsTheConnection, {.ranks = 1}) {
  const Store store = self.store();
  EXPECT_THROW(store.add("n", 1, {.timeout = 1us}), TimeoutError);
  EXPECT_ERROR(store.add("n", 1), NetworkError, "was lost earlier");
}

RANK_TEST(StoreProtocol, ConnectingGivesUpAtItsTimeout, {.ranks = 1}) {
  EXPECT_ERROR(StoreClient({"localhost", 9}, {.timeout = 5s}), NetworkError,
               "cannot reach the store at localhost:9 within 5 s: the last attempt was refused");
  EXPECT_LT(self.now(), 5100ms);
  EXPECT_GE(self.now(), 5s);
}

}  // namespace
}  // namespace ranksim::tests
