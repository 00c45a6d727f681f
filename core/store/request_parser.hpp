#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "core/store/protocol.hpp"

namespace ranksim::detail::store {

struct Request {
  Query query = Query::validate;
  /// Keys and values, in the order sent.
  std::vector<std::string> strings;
  /// The one integer field that some queries have.
  std::int64_t number = 0;
};

/// Turns a client's bytes into requests, however they are cut up. MULTI_SET comes out as one SET
/// for each pair, because its pairs apply as they arrive.
class RequestParser {
 public:
  enum class Outcome { request, incomplete, malformed };

  /// Takes whole fields off the front of `wire`, until a request is complete. A length beyond the
  /// protocol's limits is malformed as soon as it is seen.
  Outcome parse(std::string_view& wire);
  const Request& request() const { return request_; }

 private:
  Outcome begin_request(std::string_view& wire);
  Outcome parse_field(char field, std::string_view& wire);
  Outcome parse_listed_key(std::string_view& wire);
  Outcome parse_string(std::uint64_t bytes_max, std::string_view& wire);

  Request request_;
  bool in_request_ = false;
  std::string_view fields_left_;
  std::uint64_t keys_left_ = 0;
  std::uint64_t key_bytes_left_ = 0;
  std::uint64_t pairs_left_ = 0;
};

}  // namespace ranksim::detail::store
