#pragma once

#include <fmt/core.h>

#include <memory>
#include <ranksim/site.hpp>
#include <string>
#include <string_view>
#include <vector>

namespace ranksim::scenarios {

/// A piece of a YAML document, with its line. Aliases share their nodes.
struct Node {
  enum class Kind { null, scalar, list, map };
  using Pointer = std::shared_ptr<const Node>;

  struct Entry {
    Pointer key;
    Pointer value;
  };

  bool is(Kind wanted) const { return kind == wanted; }
  /// Null if this is not a map with that key.
  const Entry* find(std::string_view key) const;
  /// "a list" or "'text'", for errors.
  std::string describe() const;

  Kind kind = Kind::null;
  Site site{};
  std::string text{};
  std::vector<Pointer> items{};
  std::vector<Entry> entries{};
};

/// Reads one YAML document, with `<<` merged. `file` must outlive the nodes.
Node::Pointer parse_document(std::string_view bytes, const char* file);

[[noreturn]] void refuse_formatted(Site site, fmt::string_view format, fmt::format_args arguments);

/// Throws a ScenarioError.
template <class... Arguments>
[[noreturn]] void refuse(Site site, fmt::format_string<Arguments...> format,
                         Arguments&&... arguments) {
  refuse_formatted(site, format, fmt::make_format_args(arguments...));
}

}  // namespace ranksim::scenarios
