#pragma once

#include <memory>

#include "harness/report/json_fwd.hpp"
#include "harness/report/source_line.hpp"
#include "harness/run/outcome.hpp"

namespace ranksim::harness {

/// What `ranksim exec` ran for each rank.
struct RankCommand {
  std::vector<std::string> words{};
  std::string folder{};
  Duration patience{};
  bool has_gpus = true;
  /// Otherwise a group that is named gloo follows NCCL's rules too.
  bool has_gloo = true;
};

/// Where a recorded run's program is to be found. With no file, test or command, the caller of
/// `replay` has it.
struct Provenance {
  bool is_scenario() const { return !file.empty(); }
  /// For a page's title, or a file's name.
  std::string title() const;
  Sources sources() const { return is_scenario() ? Sources{{file, text}} : Sources{}; }

  std::string file{};  ///< A scenario's name.
  std::string text{};  ///< All of that scenario.
  std::string test{};  ///< "Suite.Name".
  int run = 0;         ///< Which of the test's runs, counting from 1.
  std::optional<RankCommand> command{};
  std::string description{};  ///< The scenario's.
};

/// All that it takes to make a run again, and to tell whether it went the same way.
struct Recording {
  /// As this build makes it.
  static Recording of(Options options, Provenance provenance, const Outcome& outcome);
  /// Throws a UsageError that names the file, and what is wrong with it.
  static Recording load(const std::string& path);
  /// The same, for the bytes of that file.
  static Recording parse(std::string bytes, const std::string& path);
  std::string to_text() const;
  void save(const std::string& path) const;

  std::string release{};
  std::string engine{};
  Provenance provenance{};
  Options options{};
  Report report{};
  /// If the program took its process down: how long it may be silent when it is run again.
  std::optional<Duration> fatal_patience{};
  /// The calls of a real run. Null for an emulated one.
  std::shared_ptr<const Json> transcript{};
};

/// A hash of what this build makes of a few fixed programs. It changes when their events do.
const std::string& engine_fingerprint();

}  // namespace ranksim::harness
