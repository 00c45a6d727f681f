#pragma once

#include <map>
#include <string>
#include <tuple>

#include "harness/checks/check.hpp"

namespace ranksim::harness {

/// Gathers what single ranks did wrong into one finding for each kind and line, however many ranks
/// did it there and however often.
class Incidents {
 public:
  /// `site.note` is the rank's message. Only a rank's first at each line is kept.
  /// `related` is another line of that rank's that had a part in it. An exception may have no line,
  /// and
  /// then its `type` stands in for one.
  void add(std::string_view kind, Severity severity, Verdict::Role role, FindingSite site,
           std::uint64_t order, std::optional<FindingSite> related = {},
           std::string_view type = {});
  void conclude(std::vector<Verdict>& verdicts);

 private:
  struct Entry {
    Verdict verdict;
    std::map<int, FindingSite> first_by_rank;
    std::vector<FindingSite> related;
  };

  std::map<std::tuple<std::string, Severity, std::string, int>, Entry> entries_;
};

}  // namespace ranksim::harness
