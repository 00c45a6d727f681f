#include "core/support/text.hpp"
#include "scenarios/language/script.hpp"

namespace ranksim::scenarios {
namespace {

using detail::FreeIfStopped;
using detail::quote;

std::string with_rank(std::string_view text, int rank) {
  constexpr std::string_view placeholder = "$rank";
  const std::string number = std::to_string(rank);
  std::string replaced;
  for (std::size_t at = 0; (at = text.find(placeholder)) != std::string_view::npos;) {
    replaced.append(text.substr(0, at)).append(number);
    text.remove_prefix(at + placeholder.size());
  }
  return replaced.append(text);
}

/// A step's `key` and `value` as one rank sees them.
struct Request {
  Store& store;
  CallOptions options;
  Store::Keys keys;
  std::string value;
};

template <class Use>
Action store_step(const StepSource& source, const Fields& fields,
                  const std::vector<Value>& key_values, std::string value, Use use) {
  Store::Keys keys;
  for (const Value& key : key_values) keys.push_back(key.text());
  CallOptions options{.site = source.site};
  if (const auto timeout = fields.find("timeout")) options.timeout = timeout->timeout();

  return [keys = std::move(keys), value = std::move(value), options, use](Frame& frame) {
    const int rank = frame.self->rank();
    Store& store = frame.self->store(options.site);
    Request request{store, options, keys, with_rank(value, rank)};
    const FreeIfStopped guard(request);
    for (std::string& key : request.keys) key = with_rank(std::move(key), rank);
    use(frame, request);
  };
}

}  // namespace

Action read_store_set(const StepSource& source) {
  const Fields fields(source.arguments, {"key", "value", "timeout"});
  const auto value = fields.find("value");
  return store_step(source, fields, {fields.require("key")}, value ? value->text() : "",
                    [](Frame&, const Request& request) {
                      request.store.set(request.keys[0], request.value, request.options);
                    });
}

Action read_store_get(const StepSource& source) {
  const Fields fields(source.arguments, {"key", "value", "timeout"});
  const auto expected = fields.find("value");
  return store_step(source, fields, {fields.require("key")}, expected ? expected->text() : "",
                    [checks = expected.has_value()](Frame& frame, const Request& request) {
                      const std::string value = request.store.get(request.keys[0], request.options);
                      if (!checks || value == request.value) return;
                      frame.self->fail(
                          fmt::format("the key {} holds {}, expected {}", quote(request.keys[0]),
                                      quote(value), quote(request.value)),
                          request.options.site);
                    });
}

Action read_store_add(const StepSource& source) {
  const Fields fields(source.arguments, {"key", "value", "timeout"});
  const auto value = fields.find("value");
  const std::int64_t amount = value ? value->integer(std::numeric_limits<std::int64_t>::min()) : 1;
  return store_step(source, fields, {fields.require("key")}, "",
                    [amount](Frame&, const Request& request) {
                      request.store.add(request.keys[0], amount, request.options);
                    });
}

Action read_store_wait(const StepSource& source) {
  const Fields fields(source.arguments, {"key", "timeout"});
  return store_step(
      source, fields, fields.require("key").at_least_one(), "",
      [](Frame&, const Request& request) { request.store.wait(request.keys, request.options); });
}

}  // namespace ranksim::scenarios
