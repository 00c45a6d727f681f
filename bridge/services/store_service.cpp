#include "bridge/services/store_service.hpp"

#include "core/model/remark.hpp"
#include "core/support/reject.hpp"

namespace ranksim::bridge {
namespace {

/// The blobs are its keys, and then its values.
void change(const Store& store, const Request& request) {
  const std::string& query = request.text("query");
  const std::vector<std::string>& blobs = request.blobs;
  const CallOptions& options = request.options;
  if (query == "set") {
    store.set(blobs.at(0), blobs.at(1), options);
  } else if (query == "append") {
    store.append(blobs.at(0), blobs.at(1), options);
  } else if (query == "queue_push") {
    store.queue_push(blobs.at(0), blobs.at(1), options);
  } else if (query == "multi_set") {
    const auto middle = blobs.begin() + std::min(request.number("number"), std::ssize(blobs));
    std::pair<Store::Keys, Store::Keys> halves({blobs.begin(), middle}, {middle, blobs.end()});
    const detail::FreeIfStopped guard(halves);
    store.multi_set(halves.first, halves.second, options);
  } else if (query == "wait") {
    store.wait(blobs, options);
  } else if (query == "barrier") {
    store.barrier(blobs.at(0), request.number("number"), options);
  } else {
    detail::reject(options.site, "a store has no query {}", query);
  }
}

std::optional<std::int64_t> ask_for_number(const Store& store, const Request& request) {
  const std::string& query = request.text("query");
  const std::vector<std::string>& blobs = request.blobs;
  const CallOptions& options = request.options;
  if (query == "add") return store.add(blobs.at(0), request.number("number"), options);
  if (query == "check") return store.check(blobs, options) ? 1 : 0;
  if (query == "delete_key") return store.delete_key(blobs.at(0), options) ? 1 : 0;
  if (query == "num_keys") return store.num_keys(options);
  if (query == "queue_len") return store.queue_len(blobs.at(0), options);
  return std::nullopt;
}

std::optional<Store::Keys> ask_for_values(const Store& store, const Request& request) {
  const std::string& query = request.text("query");
  const std::vector<std::string>& blobs = request.blobs;
  const CallOptions& options = request.options;
  if (query == "get") return Store::Keys{store.get(blobs.at(0), options)};
  if (query == "multi_get") return store.multi_get(blobs, options);
  if (query == "list_keys") return store.list_keys(options);
  if (query == "compare_set")
    return Store::Keys{store.compare_set(blobs.at(0), blobs.at(1), blobs.at(2), options)};
  if (query == "queue_pop")
    return Store::Keys{store.queue_pop(blobs.at(0), request.number("number") != 0, options)};
  return std::nullopt;
}

}  // namespace

const std::string& FilePrefixes::of(const std::string& path) {
  const auto [entry, is_new] = prefixes_.try_emplace(path);
  if (is_new) {
    // Its folder is often a temporary one, whose name must not reach the digest.
    const std::string name = path.substr(path.rfind('/') + 1);
    const int place = ++namesakes_[name];
    entry->second = place == 1 ? "file " + name : fmt::format("file#{} {}", place, name);
  }
  return entry->second;
}

void StoreService::open(const Request& request, Message& reply) {
  const Site site = request.options.site;
  const std::int64_t workers = request.number("workers");
  Address address{request.text("host"), request["port"]};
  const detail::FreeIfStopped guard(address);
  Connection connection;
  if (request["is_master"]) {
    connection.server.emplace(StoreServerOptions{.port = address.port, .site = site});
    address = connection.server->address();
  }
  connection.client = StoreClient(
      address, {.timeout = request.options.timeout, .count_as_worker = workers > 0, .site = site});
  if (connection.server && workers > 1 && request["waits_for_workers"]) {
    // To a store, a timeout of zero is none.
    const Duration timeout = request.options.timeout.value_or(Duration{});
    connection.server->wait_for_workers(workers,
                                        {timeout == Duration{} ? no_timeout : timeout, site});
  }
  connections_.emplace(++opened_, std::move(connection));
  reply.fields = {{"store", opened_}, {"port", address.port}};
}

bool StoreService::serve(const Request& request, Message& reply) {
  if (request.op == "open_store") {
    open(request, reply);
    return true;
  }
  if (request.op != "store") return false;
  context_->job().events->hear({context_->rank(), detail::StoreUsed{}});
  const std::int64_t number = request.number("store");
  Store store =
      number == 0 ? context_->store(request.options.site) : connections_.at(number).client;
  if (!request["file"].is_null()) store = store.with_prefix(files_->of(request.text("file")));
  if (const auto answer = ask_for_number(store, request)) {
    reply.fields["number"] = *answer;
  } else if (auto values = ask_for_values(store, request)) {
    reply.blobs = *std::move(values);
  } else {
    change(store, request);
  }
  return true;
}

}  // namespace ranksim::bridge
