#pragma once

#include <ranksim/search.hpp>

#include "harness/recording/recording.hpp"
#include "harness/search/case.hpp"
#include "harness/search/sharding.hpp"

namespace ranksim::harness {

struct SearchRules {
  /// Whether a run makes the search fail. Unset: it has an error that was not expected.
  std::function<bool(const Outcome&)> is_wrong{};
  /// Shrinks an expected error too, if there is no other.
  bool shrinks_expected = false;
  /// Only a search over seeds has shards.
  Sharding sharding{};
  /// It tells this search's shards from those of others.
  Provenance provenance{};
};

struct Searched {
  Exploration exploration{};
  /// Of the run that the exploration shows.
  Outcome outcome{};
  /// The smallest, if that run is one that was shrunk.
  std::optional<Case> shrunk{};
  /// The seed of the first run that was wrong.
  std::optional<std::uint64_t> wrong_seed{};
  /// The first in any run, as in `Outcome`.
  std::optional<FindingSite> failed_assertion{};
  /// This task has given its share to the first, which reports. The rest is then blank.
  bool is_handed_over = false;
};

inline constexpr int search_jobs_max = 256;

/// Throws the UsageError that a search would for these, if any.
void validate_search(const Options& options, const SearchOptions& search);

/// Runs `subject` on many seeds, and shrinks `draft`, which must be a draft of it; or, if the
/// search says so, under many plans. It writes no file but a shard's.
Searched search_seeds(const Subject& subject, const Draft::Pointer& draft,
                      const SearchOptions& search, const SearchRules& rules = {});

/// Saves it where the options say, if anywhere, and returns that path.
std::string save_recording(const Recording& recording, const SearchOptions& search, bool has_failed,
                           std::string_view title);

/// The lines ahead of an exploration's report.
std::string format_search(const Exploration& exploration, bool color);

}  // namespace ranksim::harness
