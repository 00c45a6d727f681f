#pragma once

#include <cstdint>
#include <string>

#include "real/launch/job_environment.hpp"

namespace ranksim::harness {

/// One of several parts of a search.
struct Shard {
  /// "2/4". Throws a BadValue.
  static Shard parse(std::string_view text);
  /// As `parse` takes it, counting from 1.
  std::string to_string() const;

  std::uint64_t index = 0;
  std::uint64_t count = 1;
};

/// Who makes a search's runs.
struct Sharding {
  enum class Mode {
    none,      ///< This process makes all.
    shard,     ///< It makes those of `shard`, and leaves a file in `folder`.
    merge,     ///< Shards have made them, and their files are in `folder`.
    launcher,  ///< The tasks of `job` share them.
  };

  /// Whether this process is a task that will leave the report to another.
  bool hands_over() const { return mode == Mode::launcher && job.rank > 0 && !tells_all_tasks; }

  Mode mode = Mode::none;
  Shard shard{};
  std::string folder = "ranksim-shards";
  real::JobEnvironment job{};
  /// Under a launcher, every task learns the result of the whole search, and not only the first.
  bool tells_all_tasks = false;
};

}  // namespace ranksim::harness
