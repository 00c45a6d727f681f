#pragma once

#include <cstdint>
#include <ranksim/range.hpp>
#include <vector>

#include "scenarios/language/value.hpp"

namespace ranksim::scenarios {

/// Ranks as a file names them. They stay ranges, since a step's `all` may be a million.
class RankSet {
 public:
  /// `3`, `2-5`, `0, 4-7`, `all`, or a list of those.
  RankSet(Value value, int world_size);
  static RankSet all(int world_size);
  RankSet() = default;

  RankSet operator&(const RankSet& other) const;
  bool contains(int rank) const;
  std::int64_t size() const { return size_; }
  /// Ascending, as are the next.
  const std::vector<Range>& ranges() const { return ranges_; }
  std::vector<int> expand() const;

 private:
  void add(Value item, int world_size);

  std::vector<Range> ranges_;
  std::int64_t size_ = 0;
};

/// Counts the ranks of sets that are expanded, and refuses more than a file may have.
class RankTally {
 public:
  explicit RankTally(std::string_view key) : key_(key) {}
  void add(std::int64_t ranks, Site site);

 private:
  std::string_view key_;
  std::int64_t total_ = 0;
};

}  // namespace ranksim::scenarios
