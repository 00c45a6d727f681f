#pragma once

#include <optional>
#include <string>
#include <vector>

#include "harness/recording/recording.hpp"
#include "scenarios/language/scenario.hpp"

namespace ranksim::cli {

/// The flags that replace a scenario file's settings, as typed.
struct ScenarioFlags {
  std::optional<std::string> ranks;
  std::optional<std::string> seed;
  std::optional<std::string> timeout;
  std::optional<std::string> schedule;
  std::optional<std::string> memory;
};

/// Those flags, read. Throws UsageError.
struct Overrides {
  explicit Overrides(const ScenarioFlags& flags);
  /// All but `ranks`, which a scenario must be read with. `file` is for errors, and may be empty.
  void apply(Options& options, const std::string& file) const;

  std::optional<int> ranks;
  std::optional<std::uint64_t> seed;
  std::optional<Duration> timeout;
  std::optional<Schedule> schedule;
  std::optional<std::int64_t> memory;
};

/// A scenario file, with the flags applied. Throws UsageError.
struct ScenarioInput {
  ScenarioInput(const std::string& file, const ScenarioFlags& flags,
                std::optional<Backend> backend);

  /// The file and its description, on one line.
  std::string title() const;

  harness::Provenance provenance;
  scenarios::Document document;
  Scenario scenario;
};

/// As an argument that cannot pass for a flag.
std::string file_word(const std::string& path);

/// This seed and the other flags, each behind a space.
std::string flag_words(const ScenarioFlags& flags, std::uint64_t seed);

/// `command` run FILE, with these flags and this seed.
std::string run_command_for(const std::string& command, const std::string& file,
                            const ScenarioFlags& flags, std::uint64_t seed);
std::string replay_command_for(const std::string& command, const std::string& recording);

/// Throws UsageError if two of these are one file, since writing one would lose the other. Empty
/// paths are passed over.
void require_distinct(const std::vector<std::string>& paths);

}  // namespace ranksim::cli
