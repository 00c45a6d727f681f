#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <ranksim/run.hpp>
#include <string>
#include <vector>

namespace ranksim {

/// A job just after one event. Lists of values are cut short, and text is made safe to print.
struct Snapshot {
  struct TensorView {
    std::string name{};  ///< A scenario's name for it, or its label, or empty.
    DType dtype = DType::float32;
    Shape shape{};
    std::string values{};  ///< "[1, 2, ...]", or "meta".
    std::string made_at{};
  };

  struct RankView {
    std::string state{};  ///< "running", "blocked", "busy", "lost", "returned" or "threw".
    FindingSite site{};
    std::vector<std::string> pending_calls{};
    std::vector<TensorView> tensors{};
  };

  struct Key {
    std::string server{};  ///< "the launcher" or "rank 0".
    std::string key{};
    std::string value{};
  };

  /// Ranks that are alike fold into one entry.
  std::string to_text() const;

  std::uint64_t event = 0;
  Duration time{};
  std::string what{};  ///< The event, in words.
  std::vector<RankView> ranks{};
  std::vector<Key> keys{};
};

struct ReplayOptions {
  /// Takes a Snapshot just after this event. They count from 1.
  std::optional<std::uint64_t> stop_at{};
  /// Raises SIGTRAP on the culprit's own stack at the failing call, or else at `stop_at`.
  bool trap = false;
  std::string trace{};
  std::string html{};
};

/// The report of a recorded run that was made again, and how the two compare.
struct Replay : Report {
  /// The snapshot, or else the report; and then the comparison.
  std::string to_text(const TextOptions& text_options = {}) const;
  /// The report's object, with the rest under "replay" and "snapshot".
  std::string to_json() const;

  Report recorded{};          ///< Without its outputs.
  std::string recorded_by{};  ///< A release of ranksim.
  /// False if this build orders or times events otherwise than the one that recorded.
  bool same_engine = true;
  /// Never, for the record of a real run.
  bool same_digest = true;
  /// Whether the first errors agree in kind and culprits, or neither run has one.
  bool same_finding = true;
  std::optional<Snapshot> snapshot{};
};

/// Runs `program` in the emulator as the recording at `path` says. The record of a real run has its
/// ranks' calls, and needs no program. Throws UsageError for a file that is damaged.
Replay replay(const std::string& path, std::function<void(Rank&)> program,
              const ReplayOptions& options = {});

}  // namespace ranksim
