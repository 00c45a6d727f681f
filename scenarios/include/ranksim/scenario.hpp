#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <ranksim/errors.hpp>
#include <ranksim/replay.hpp>
#include <ranksim/run.hpp>
#include <string>
#include <string_view>
#include <vector>

namespace ranksim {

/// A scenario that cannot be read. The message begins with the file and line.
class ScenarioError : public UsageError {
 public:
  using UsageError::UsageError;
};

/// A scenario file, read and checked: `run(scenario.options, scenario.program)` runs it.
struct Scenario {
  std::string description{};
  Options options{};
  std::function<void(Rank&)> program{};
};

struct ScenarioOptions {
  /// Replaces the file's `ranks`. The rest of the file is checked against this number.
  std::optional<int> ranks{};
};

Scenario load_scenario(const std::string& path, ScenarioOptions options = {});
/// `name` stands for the file in errors and findings.
Scenario parse_scenario(std::string_view text, std::string name, ScenarioOptions options = {});

/// `replay`, for a recording that has its program in it: that of a scenario, or of a real run.
Replay replay_scenario(const std::string& path, const ReplayOptions& options = {});

/// The keys beside `name` under a scenario's `workload`. Each getter returns its fallback if the
/// key is absent, and throws ScenarioError if the value is of the wrong kind. A key that the
/// workload never asks for is an error too.
class WorkloadParameters {
 public:
  virtual ~WorkloadParameters() = default;

  virtual std::int64_t integer(std::string_view key, std::int64_t fallback) = 0;
  /// Refuses a value outside `low` to `high`.
  virtual std::int64_t integer(std::string_view key, std::int64_t fallback, std::int64_t low,
                               std::int64_t high) = 0;
  /// A number of bytes, such as 4096 or 64KiB.
  virtual std::int64_t size(std::string_view key, std::int64_t fallback) = 0;
  virtual double number(std::string_view key, double fallback) = 0;
  /// A list, or one number.
  virtual std::vector<double> numbers(std::string_view key, std::vector<double> fallback) = 0;
  virtual bool flag(std::string_view key, bool fallback) = 0;
  virtual std::string text(std::string_view key, std::string_view fallback) = 0;
  virtual Duration duration(std::string_view key, Duration fallback) = 0;
  virtual DType dtype(std::string_view key, DType fallback) = 0;

  /// The scenario's number of ranks, to check other values against.
  virtual int ranks() const = 0;

  /// Throws a ScenarioError at the key's line, for a value that breaks the workload's own rules.
  [[noreturn]] virtual void reject(std::string_view key, std::string_view cause) = 0;
};

/// Reads its parameters when a scenario is loaded, and returns the rank program.
using Workload = std::function<std::function<void(Rank&)>(WorkloadParameters&)>;

/// Lets scenarios name the workload. Call it before loading any. A name in use is a UsageError.
void register_workload(std::string name, Workload workload);

}  // namespace ranksim
