#pragma once

#include <string>

namespace ranksim::cli {

/// The arguments of `ranksim store`, as typed.
struct StoreArguments {
  std::string host = "127.0.0.1";
  std::string port = "29500";
};

/// Returns only by throwing: a UsageError for an address that it cannot listen on.
[[noreturn]] void serve_store(const StoreArguments& arguments);

}  // namespace ranksim::cli
