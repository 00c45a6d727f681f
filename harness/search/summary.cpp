#include <fmt/core.h>

#include "core/support/text.hpp"
#include "harness/report/finding_text.hpp"
#include "harness/report/fold.hpp"
#include "harness/report/report.hpp"
#include "harness/report/text.hpp"
#include "harness/search/search.hpp"
#include "posix/interruption.hpp"

namespace ranksim {
namespace {

using namespace detail;
using harness::Ink;
using harness::Painter;

std::string count(std::uint64_t number, std::string_view noun) {
  return count_of(static_cast<std::int64_t>(number), noun);
}

std::string format_causes(const std::vector<Cause>& causes, Painter paint) {
  constexpr std::size_t shown_max = 10;
  std::string text;
  for (const Cause& cause : harness::first_few(causes, shown_max)) {
    const Finding& finding = cause.finding;
    const FindingSite* const site = harness::main_site_of(finding);
    text += fmt::format(
        "{:>7} {}{}{}, first on seed {}\n        {}\n", cause.runs,
        harness::format_kind(finding, paint),
        site == nullptr ? "" : printable(fmt::format(" at {}:{}", site->file, site->line)),
        cause.expected ? ", as expected" : "", cause.seed,
        printable(shorten(first_line(finding.message), 160)));
  }
  return text + harness::format_rest(causes.size(), shown_max, "causes");
}

std::string format_spread(const Spread& spread) {
  if (spread.varying == 0) return fmt::format("spread of {}: none\n", quote(spread.name));
  return fmt::format(
      "spread of {}: {} of {} vary, by up to {:.1e} of its size: element {} on rank {} is from "
      "{:.9g} to {:.9g}\n",
      quote(spread.name), spread.varying, count_of(spread.elements, "element"), spread.relative,
      spread.index, spread.rank, spread.low, spread.high);
}

std::string format_plan_search(const Exploration& exploration, Painter paint) {
  constexpr std::size_t shown_max = 8;
  std::string text =
      fmt::format("{} {}: {}; {} had an error\n", paint(Ink::strong, "explored"),
                  count(exploration.plans, "plan"),
                  exploration.distinct_results == 1
                      ? "all gave the same sums"
                      : fmt::format("their sums came out in {} ways", exploration.distinct_results),
                  exploration.failures == 0 ? "none" : std::to_string(exploration.failures));
  for (const Spread& spread : harness::first_few(exploration.spreads, shown_max))
    text += format_spread(spread);
  text += harness::format_rest(exploration.spreads.size(), shown_max, "outputs");
  if (exploration.shrinking_runs > 0) {
    text += fmt::format("{} to two plans in {}\n", paint(Ink::strong, "shrunk"),
                        count(exploration.shrinking_runs, "run"));
  }
  return text;
}

}  // namespace

std::string harness::format_search(const Exploration& exploration, bool color) {
  const Painter paint{color};
  if (exploration.plans > 0) return format_plan_search(exploration, paint);
  std::string text = fmt::format("{} {}, {} of them twice: {}\n", paint(Ink::strong, "explored"),
                                 count(exploration.seeds, "seed"), exploration.seeds_run_twice,
                                 exploration.failures == 0
                                     ? "none had an error"
                                     : fmt::format("{} had an error, of {}", exploration.failures,
                                                   count(exploration.causes.size(), "cause")));
  if (!exploration.shard.empty()) {
    text = fmt::format("{}: this is only a part of the search, whose result --merge gives\n{}",
                       paint(Ink::strong, "shard " + exploration.shard), text);
  }
  text += format_causes(exploration.causes, paint) + format_causes(exploration.warnings, paint);
  if (exploration.seeds_excused > 0) {
    text += fmt::format("excused {} that timed out only because the schedule held a rank back\n",
                        count(exploration.seeds_excused, "seed"));
  }
  if (exploration.seeds_left_out > 0) {
    text += fmt::format(
        "left out {}, since {}\n", count(exploration.seeds_left_out, "more seed"),
        posix::Interruption::is_pending() ? "the search was interrupted" : "so many had spun");
  }
  std::string fired;
  for (const auto& [kind, times] : exploration.faults_fired)
    fired += fmt::format("{}{} {}", fired.empty() ? "" : ", ", times, name_of(kind));
  if (!fired.empty()) text += fmt::format("{} {}\n", paint(Ink::strong, "faults fired:"), fired);
  if (exploration.shrinking_runs > 0) {
    text += fmt::format("{} to {} and {} in {}{}\n", paint(Ink::strong, "shrunk"),
                        count_of(exploration.ranks, "rank"),
                        count(exploration.options.faults.size(), "fault"),
                        count(exploration.shrinking_runs, "run"),
                        exploration.minimal ? "" : ", but it may not be the smallest");
  }
  return text;
}

std::string Exploration::to_text(const TextOptions& text_options) const {
  std::string text =
      harness::format_search(*this, text_options.color) + Report::to_text(text_options);
  if (!scenario.empty()) text += printable("shrunk scenario: " + scenario + "\n");
  if (text_options.replay_command.empty() && !recording.empty())
    text += printable("recording: " + recording + "\n");
  return text;
}

}  // namespace ranksim
