#pragma once

#include <map>
#include <ranksim/replay.hpp>
#include <ranksim/search.hpp>

#include "core/model/options.hpp"
#include "harness/flags/flag.hpp"
#include "harness/search/sharding.hpp"

// The flags that several commands, or a command and test binaries, have in common.
namespace ranksim::harness {

/// A parser of whole numbers.
inline auto between(int low, int high) {
  return [=](std::string_view text) {
    return static_cast<int>(detail::parse_integer(text, low, high));
  };
}

/// Those of the options table, and what they were given.
class OptionFlags {
 public:
  enum class Use { run, search, test, backend_only };

  void add_to(Flags& flags, Use use);

  void apply(Options& options) const;
  /// Leaves alone the optional fields that are set.
  void fill_in(Options& options) const;
  /// Over the defaults.
  Options values() const;
  bool has(std::string_view key) const;
  std::optional<int> ranks() const;

  /// As if the flag of that key had been given this text, or for an empty one had not been given.
  void replace(std::string_view key, const std::string& text);

  /// As typed, in the table's order.
  const std::map<const detail::Option*, std::string>& given() const { return given_; }
  /// For a command that repeats a run: this seed and the other flags, each behind a space.
  std::string words(std::uint64_t seed) const;

 private:
  std::map<const detail::Option*, std::string> given_;
};

struct SearchFlags {
  void add_to(Flags& flags, std::string seeds_help);
  bool is_asked_for() const { return has_seeds || options.plans > 0; }
  Flag no_shrink_flag();
  /// Throws a UsageError if a flag that was given has no use in this search, or without one.
  void require_consistent(bool searches_seeds) const;
  /// `unasked` holds if no flag has spoken of shards. Without a launcher, `launcher` becomes
  /// `none`.
  Sharding sharding(Sharding::Mode unasked) const;

  SearchOptions options;
  bool has_seeds = false;

 private:
  void add_shard_flags(Flags& flags);

  std::optional<Sharding::Mode> mode_;
  Shard shard_;
  std::string shard_dir_;
  std::string merged_dir_;
};

/// --trace and --html.
void add_picture_flags(Flags& flags, std::string& trace, std::string& html);
/// Those, --stop-at and --break.
void add_replay_flags(Flags& flags, ReplayOptions& options);

}  // namespace ranksim::harness
