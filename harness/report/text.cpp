#include "harness/report/text.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>
#include <tuple>

#include "core/numerics/convert.hpp"
#include "core/support/text.hpp"
#include "harness/report/finding_text.hpp"
#include "harness/report/fold.hpp"
#include "harness/state/rank_sets.hpp"
#include "harness/state/settings.hpp"

namespace ranksim {
namespace harness {
namespace {

using namespace detail;

constexpr std::size_t lines_max = 12;

std::string format_outputs(const std::vector<Output>& outputs) {
  const auto folds = fold_ranks(outputs, [](const Output& output) {
    return std::tie(output.name, output.dtype, output.shape, output.bytes);
  });
  std::string text;
  for (const auto& [output, ranks] : first_few(folds, lines_max)) {
    text += fmt::format("output {} on {}: {} {} = {}\n", quote(output->name), format_ranks(ranks),
                        name_of(output->dtype), format_list(output->shape),
                        format_values(output->bytes, output->dtype));
  }
  return text + format_rest(folds.size(), lines_max, "outputs");
}

std::string format_gpu_peaks(const std::vector<std::int64_t>& peaks) {
  constexpr std::size_t shown_max = 4;
  std::multimap<std::int64_t, int, std::greater<>> highest;
  for (std::size_t rank = 0; rank < peaks.size(); ++rank)
    highest.emplace(peaks[rank], static_cast<int>(rank));
  std::vector<std::pair<std::string, std::vector<int>>> folds;
  for (const auto& [peak, rank] : highest) {
    const std::string size = format_bytes(static_cast<double>(peak));
    if (folds.empty() || folds.back().first != size) folds.emplace_back().first = size;
    folds.back().second.push_back(rank);
  }
  std::string text;
  for (const auto& [size, alike] : first_few(folds, shown_max)) {
    text += fmt::format("{} {} on {}", text.empty() ? "peak GPU memory:" : ";", size,
                        format_ranks(sorted_set(alike)));
  }
  if (folds.size() > shown_max) text += "; less on the others, which the JSON report lists";
  return text.empty() ? text : text + "\n";
}

std::string format_plans(const std::vector<PlanUse>& plans) {
  constexpr std::size_t shown_max = 4;
  std::string text;
  for (const PlanUse& plan : first_few(plans, shown_max)) {
    text += fmt::format(
        "plan: {} of {} by {}, {}, {}{}{} ({})\n", plan.call, count_of(plan.ranks, "rank"),
        plan.algorithm, plan.protocol,
        plan.min_channels == plan.max_channels ? "" : fmt::format("{} to ", plan.min_channels),
        count_of(plan.max_channels, "channel"), plan.is_logged ? ", wired as logged" : "",
        count_of(plan.calls, "call"));
  }
  return text + format_rest(plans.size(), shown_max, "plans");
}

std::string format_lack_of_values(const Report& report) {
  if (report.backend != Backend::emulator || report.unchecked.empty()) return {};
  return fmt::format("not checked, since large tensors had no values: {}\n",
                     detail::join(report.unchecked));
}

std::string format_verdict(const Report& report) {
  if (!report.expectation) return report.passed() ? "passed" : "FAILED";
  std::string expected = report.expectation->finding;
  if (auto culprits = report.expectation->culprits) {
    std::ranges::sort(*culprits);
    expected += culprits->empty() ? " and no culprit" : " by " + format_ranks(*culprits);
  }
  return report.as_expected() ? "passed, with the expected " + expected
                              : "FAILED, expected " + expected;
}

}  // namespace

std::string format_rest(std::size_t count, std::size_t shown_max, std::string_view things) {
  if (count <= shown_max) return {};
  return fmt::format("and {} more {}, which the JSON report lists\n", count - shown_max, things);
}

std::string format_values(std::span<const std::byte> bytes, DType dtype) {
  constexpr std::size_t shown_max = 8;
  const auto width = static_cast<std::size_t>(size_of(dtype));
  const std::size_t count = bytes.size() / width;
  std::vector<std::string> values(std::min(count, shown_max));
  for (std::size_t index = 0; index < values.size(); ++index)
    values[index] = format_scalar(to_scalar(&bytes[index * width], dtype));
  return fmt::format("[{}{}]", detail::join(values), count > shown_max ? ", ..." : "");
}

std::string format_history(const Report& report, Painter paint) {
  constexpr std::size_t shown_max = 4;
  std::string text;
  const auto write = [&](std::string_view noun, std::size_t count, auto line_of) {
    for (std::size_t index = 0; index < std::min(count, shown_max); ++index)
      text += fmt::format("{} {}\n", paint(Ink::strong, fmt::format("{}:", noun)), line_of(index));
    if (count > shown_max)
      text += fmt::format("  and {} more, which the JSON report lists\n", count - shown_max);
  };
  // Those behind a finding are shown with it.
  std::set<std::string> shown;
  for (const Finding& finding : report.findings) {
    for (const Fault& fault : finding.faults) shown.insert(fault.to_string());
  }
  std::vector<std::string> faults;
  for (const Fault& fault : report.faults) {
    if (std::string line = fault.to_string(); !shown.contains(line))
      faults.push_back(std::move(line));
  }
  write("fired", faults.size(), [&](std::size_t index) { return faults[index]; });
  write("restarted", report.restarts.size(), [&](std::size_t index) {
    const Finding& cause = report.restarts[index];
    return fmt::format("after {}: {}", cause.kind, printable(first_line(cause.message)));
  });
  return text;
}

std::string format_summary(const Report& report, Painter paint) {
  const std::string start = fmt::format(
      "{}: {}", paint(report.as_expected() ? Ink::success : Ink::error, format_verdict(report)),
      count_of(report.ranks, "rank"));
  const std::string time = format_duration(report.virtual_time);
  if (report.backend != Backend::emulator) {
    std::string line = fmt::format("{} on {}, seed {}, {}, {} events\n", start,
                                   name_of(report.backend), report.seed, time, report.events);
    if (report.unchecked.empty()) return line;
    return fmt::format("not checked, since that takes the emulator: {}\n{}",
                       detail::join(report.unchecked), line);
  }
  // Only `shapes_only` keeps the emulator from a check.
  return fmt::format("{} on the emulator{}, seed {}, {} of virtual time, {} events, digest {}\n",
                     start, report.unchecked.empty() ? "" : ", with shapes only", report.seed, time,
                     report.events, report.digest);
}

std::string backend_flags(const Options& options) {
  if (!is_real(options)) return {};
  return fmt::format(" --backend {}{}", name_of(*options.backend),
                     options.share_gpu ? " --share-gpu" : "");
}

}  // namespace harness

std::string Report::to_text(const TextOptions& options) const {
  constexpr std::size_t findings_max = 5;
  const harness::Painter paint{options.color};
  std::string text = harness::format_outputs(outputs) + harness::format_history(*this, paint);
  for (const Finding& finding : harness::first_few(findings, findings_max))
    text += harness::format_finding(finding, paint, options.sources);
  text += harness::format_rest(findings.size(), findings_max, "findings");
  text += harness::format_plans(plans);
  text += harness::format_gpu_peaks(gpu_peak_bytes) + harness::format_lack_of_values(*this);
  text += harness::format_summary(*this, paint);
  if (!options.replay_command.empty() && !(findings.empty() && as_expected()))
    text += fmt::format("{} {}\n", paint(harness::Ink::strong, harness::replay_label(*this)),
                        options.replay_command);
  return text;
}

}  // namespace ranksim
