#pragma once

#include <optional>
#include <string>
#include <vector>

// From PyTorch's Flight Recorder dumps to a scenario:
//
//   DumpFolder  reads the files,
//   Job         finds the ranks and groups,
//   Survey      pairs the calls, and keeps those that are still open,
//   WaitGraph   finds where each rank is stuck, and
//   Standoff    keeps what can be explained.
//
// The blame is left to the run of the scenario.
namespace ranksim::dumps {

struct Import {
  std::string scenario;
  /// The evidence, in plain text. The scenario has it too, as comments.
  std::vector<std::string> notes;
  std::vector<std::string> dump_files;
};

/// `ranks` is the job's size, for dumps that do not give it. Throws a UsageError that names the
/// file and the cause.
Import import_folder(const std::string& path, std::optional<int> ranks = {});

}  // namespace ranksim::dumps
