#include "core/store/request_parser.hpp"

#include <algorithm>
#include <array>

namespace ranksim::detail::store {
namespace {

// The fields of each query, by code: k a key, v a value, w a u32, i an i64, K a count of keys and
// those keys, P a count of key-value pairs and those pairs.
constexpr std::array<std::string_view, 19> fields_of_query{
    "w",    // VALIDATE
    "kv",   // SET
    "kvv",  // COMPARE_SET
    "k",    // GET
    "ki",   // ADD
    "K",    // CHECK
    "K",    // WAIT
    "",     // GETNUMKEYS
    "k",    // DELETE_KEY
    "kv",   // APPEND
    "K",    // MULTI_GET
    "P",    // MULTI_SET
    "",     // CANCEL_WAIT
    "w",    // PING
    "kv",   // QUEUE_PUSH
    "k",    // QUEUE_POP
    "k",    // QUEUE_LEN
    "",     // LIST_KEYS
    "ki",   // BARRIER
};

}  // namespace

// The private steps return `request` to say that they have succeeded.
RequestParser::Outcome RequestParser::parse(std::string_view& wire) {
  while (true) {
    Outcome outcome = Outcome::request;
    if (!in_request_) {
      outcome = begin_request(wire);
    } else if (keys_left_ > 0) {
      outcome = parse_listed_key(wire);
    } else if (!fields_left_.empty()) {
      outcome = parse_field(fields_left_.front(), wire);
      if (outcome == Outcome::request) fields_left_.remove_prefix(1);
    } else {
      in_request_ = false;
      if (request_.query != Query::multi_set) return Outcome::request;
    }
    if (outcome != Outcome::request) return outcome;
  }
}

RequestParser::Outcome RequestParser::begin_request(std::string_view& wire) {
  if (pairs_left_ > 0) {
    --pairs_left_;
    request_.query = Query::set;
  } else {
    const auto code = take<std::uint8_t>(wire);
    if (!code) return Outcome::incomplete;
    if (*code >= fields_of_query.size()) return Outcome::malformed;
    request_.query = static_cast<Query>(*code);
  }
  request_.strings.clear();
  key_bytes_left_ = key_list_bytes_max;
  fields_left_ = fields_of_query[static_cast<std::size_t>(request_.query)];
  in_request_ = true;
  return Outcome::request;
}

RequestParser::Outcome RequestParser::parse_field(char field, std::string_view& wire) {
  if (field == 'k') return parse_string(key_bytes_max, wire);
  if (field == 'v') return parse_string(value_bytes_max, wire);

  const std::optional<std::uint64_t> number =
      field == 'w' ? std::optional<std::uint64_t>(take<std::uint32_t>(wire))
                   : take<std::uint64_t>(wire);
  if (!number) return Outcome::incomplete;
  if (field == 'K' || field == 'P') {
    if (*number > keys_per_request_max) return Outcome::malformed;
    (field == 'K' ? keys_left_ : pairs_left_) = *number;
  } else {
    request_.number = static_cast<std::int64_t>(*number);
  }
  return Outcome::request;
}

RequestParser::Outcome RequestParser::parse_listed_key(std::string_view& wire) {
  const Outcome outcome = parse_string(std::min(key_bytes_max, key_bytes_left_), wire);
  if (outcome == Outcome::request) {
    --keys_left_;
    key_bytes_left_ -= request_.strings.back().size();
  }
  return outcome;
}

RequestParser::Outcome RequestParser::parse_string(std::uint64_t bytes_max,
                                                   std::string_view& wire) {
  std::string_view ahead = wire;
  if (take<std::uint64_t>(ahead).value_or(0) > bytes_max) return Outcome::malformed;
  const auto text = take_string(wire);
  if (!text) return Outcome::incomplete;
  request_.strings.emplace_back(*text);
  return Outcome::request;
}

}  // namespace ranksim::detail::store
