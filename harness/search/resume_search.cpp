#include "harness/search/resume_search.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "core/support/reject.hpp"
#include "core/support/text.hpp"
#include "harness/search/lost_state.hpp"
#include "harness/state/sites.hpp"
#include "posix/interruption.hpp"

namespace ranksim::harness {
namespace {

using namespace detail;

std::string words_for(const CrashPoint& point) {
  if (point.pause.path.empty()) return fmt::format("after a crash at step {}", point.steps);
  return fmt::format("after a crash while rank 0 wrote {}", quote(point.pause.shown_path));
}

/// Otherwise one run would resume from another's checkpoint.
void require_own_files(const TrainingLog& log, const std::set<std::string>& written_before) {
  for (const auto& [path, used] : log.inputs) {
    if (!written_before.contains(path)) continue;
    reject(
        {},
        "--resuming: the job reads {}, which an earlier run of it has left; keep its checkpoints "
        "in the folder that RANKSIM_RUN_DIR names, which starts empty for each run",
        quote(used.shown_path));
  }
}

/// The report's first error, if it has one, is what came of it.
Finding explain_torn_file(const TrainingLog& log, const CrashPoint& point, const Report& report) {
  const auto& [rank, read] = *log.torn_read;
  Finding finding{
      .kind = "resume",
      .message = "the restart loaded the half that had been written",
      .sites = {finding_site(0, point.pause.site, "was writing it"),
                finding_site(rank, read.site, "read it")},
      .help = "write the checkpoint under another name, and then rename it with os.replace"};
  if (!report.passed())
    finding.message += fmt::format("\nafter it, {}", first_line(report.findings.front().message));
  return finding;
}

std::optional<Finding> judge_restart(const TrainingLog& unbroken, const TrainingLog& log,
                                     const CrashPoint& point, const Report& report) {
  std::optional<Finding> lost =
      report.passed() ? find_lost_state(unbroken, log, point) : std::nullopt;
  if (log.torn_read && (lost || !report.passed())) return explain_torn_file(log, point, report);
  return lost;
}

}  // namespace

ResumeSearch search_resumes(const Options& options, const Program& program,
                            std::optional<std::int64_t> only) {
  if (!options.faults.empty() || options.expect)
    reject({},
           "--resuming: expected a scenario without faults or `expect`, since it makes its own");
  // The ranks see that number, so it is the same in all runs.
  Options restartable = options;
  restartable.restarts = 1;
  // A run with a crash at an event takes no shortcut, and all runs must count alike.
  restartable.sockets_only = true;
  TrainingLog unbroken;
  ResumeSearch search{carry_out(restartable, program, {.watchers = {&unbroken}}).report};
  if (!search.report.passed()) return search;
  require_own_files(unbroken, unbroken.written);
  if (unbroken.steps[0].empty())
    reject({},
           "--resuming: expected a job in which rank 0 steps a torch.optim optimizer, but it "
           "stepped none");
  search.points = std::ssize(unbroken.points);
  if (only && *only > search.points)
    reject({}, "--crash-point: expected at most {}, since the job has no more, got {}",
           search.points, *only);

  bool has_resumed = false;
  for (std::int64_t number = only.value_or(1); number <= only.value_or(search.points); ++number) {
    const CrashPoint& point = unbroken.points[static_cast<std::size_t>(number - 1)];
    Options crashing = restartable;
    crashing.faults = {Fault::crash(0, {}).at_event(static_cast<std::int64_t>(point.events))};
    TrainingLog log;
    // No file outside the run's own folder is ever damaged.
    log.tears_last_file = point.pause.shown_path.starts_with("$RANKSIM_RUN_DIR/");
    Report report = carry_out(crashing, program, {.watchers = {&log}}).report;
    ++search.crashes;
    if (posix::Interruption::is_pending()) {
      search.report = std::move(report);
      return search;
    }
    require_own_files(log, unbroken.written);
    if (log.points.empty() || log.points.back().steps != point.steps)
      reject({},
             "--resuming: the job took another course when it was run again, so no crash can be "
             "compared with it");
    has_resumed |= log.has_read_checkpoint;
    if (std::optional<Finding> finding = judge_restart(unbroken, log, point, report)) {
      finding->message = fmt::format("{}, {}", words_for(point), finding->message);
      finding->event = report.events;
      std::erase_if(report.findings,
                    [](const Finding& each) { return each.severity == Severity::error; });
      report.findings.insert(report.findings.begin(), *std::move(finding));
    }
    if (report.passed()) continue;
    search.report = std::move(report);
    search.failed_at = number;
    return search;
  }
  if (!has_resumed && !only) {
    search.report.findings.insert(
        search.report.findings.begin(),
        {.kind = "resume",
         .message = "no restart read a file that the job had saved, so each began from nothing",
         .help = "have the job load its last checkpoint, if there is one, as it starts",
         .event = search.report.events});
  }
  return search;
}

}  // namespace ranksim::harness
