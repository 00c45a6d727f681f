#pragma once

#include <memory>

#include "harness/run/outcome.hpp"

namespace ranksim::harness {

struct Subject {
  Options options;
  detail::Program program;
};

/// Where each rank goes in a smaller world.
struct RankMap {
  static constexpr int gone = -1;

  int operator()(int rank) const { return to.at(static_cast<std::size_t>(rank)); }
  /// Ascending, each once, and without those that are gone.
  std::vector<int> operator()(const std::vector<int>& some) const;

  std::vector<int> to;
  int ranks;
};

/// A program and its options, as far as they can be rewritten. A scenario's can; C++ stays as it
/// is. A draft never changes.
class Draft : public std::enable_shared_from_this<Draft> {
 public:
  using Pointer = std::shared_ptr<const Draft>;
  using Edit = std::function<Pointer()>;

  static Pointer of(Options options, detail::Program program);

  virtual ~Draft() = default;

  /// Throws UsageError if it does not suit that many ranks.
  virtual Subject build(int ranks) const = 0;
  /// Equal for drafts that are alike.
  virtual std::uint64_t hash() const { return 0; }

  // Each of these is asked with a number of ranks that it suits.

  virtual Pointer renumbered(const RankMap&) const { return shared_from_this(); }
  /// The ranks that it singles out; ascending.
  virtual std::vector<int> named_ranks(int /*ranks*/) const { return {}; }
  /// Smaller forms, the boldest first. They need not all be valid.
  virtual std::vector<Edit> edits(int /*ranks*/) const { return {}; }
  /// How many calls the rank makes in all, as faults count them; 0 if that is not known.
  virtual std::int64_t calls_of(int /*rank*/, int /*ranks*/) const { return 0; }
};

/// One run, in the parts that a search varies.
struct Case {
  static Case of(Draft::Pointer draft, const Options& options);

  /// With no expectation. Throws UsageError if the parts do not go together.
  Subject build() const;
  /// Of all but the seed.
  std::uint64_t hash() const;

  Draft::Pointer draft;
  int ranks;
  std::uint64_t seed;
  std::vector<Fault> faults;
  bool runs_twice = false;
};

/// Adds the check `nondeterminism`, unless the options drop it.
void make_run_twice(Options& options);

}  // namespace ranksim::harness
