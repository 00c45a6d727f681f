#include "cli/common/search_flags.hpp"

#include "cli/common/flags.hpp"
#include "harness/search/search.hpp"

namespace ranksim::cli {

SearchOptions SearchFlags::read() const {
  SearchOptions search{.shrink = !skips_shrinking};
  search.seeds = parse_flag("--seeds", seeds, harness::parse_seeds).value_or(search.seeds);
  search.jobs = parse_flag("--jobs", jobs, harness::parse_jobs).value_or(search.jobs);
  search.record_dir =
      parse_flag("--record-dir", record_dir, harness::parse_record_dir).value_or(search.record_dir);
  return search;
}

}  // namespace ranksim::cli
