#pragma once

#include <optional>
#include <ranksim/report.hpp>
#include <string>
#include <vector>

// From PyTorch's Flight Recorder dumps to a scenario:
//
//   DumpFolder  reads the files,
//   Job         finds the ranks and groups,
//   Survey      numbers the calls, and keeps those that are still open,
//   Stops       finds the call at which each rank has stopped,
//   Reading     fills in what the dumps leave open, and
//   Outcome     has the harness diagnose a scenario of each reading.
namespace ranksim::dumps {

struct Import {
  std::string scenario;
  /// The evidence, in plain text. The scenario has it too, as comments.
  std::vector<std::string> notes;
  std::vector<std::string> dump_files;
};

using DraftRunner = Report(const std::string& scenario);
DraftRunner run_draft;

/// `ranks` is the job's size, for dumps that do not give it. Throws a UsageError that names the
/// file and the cause.
Import import_folder(const std::string& path, std::optional<int> ranks = {},
                     DraftRunner* runner = run_draft);

}  // namespace ranksim::dumps
