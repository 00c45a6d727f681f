#include "harness/report/text.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <tuple>

#include "core/numerics/convert.hpp"
#include "core/support/text.hpp"

namespace ranksim {
namespace harness {
namespace {

using namespace detail;

constexpr std::size_t lines_max = 12;

/// Ranks that share a line of the report.
template <class Item>
struct Fold {
  const Item* item;
  std::vector<int> ranks;
};

/// In the order in which each fold first appears.
template <class Item, class KeyOf>
std::vector<Fold<Item>> fold_ranks(const std::vector<Item>& items, KeyOf key_of) {
  std::vector<Fold<Item>> folds;
  std::map<decltype(key_of(items.front())), std::size_t> index;
  for (const Item& item : items) {
    const auto [entry, is_new] = index.try_emplace(key_of(item), folds.size());
    if (is_new) folds.push_back({&item, {}});
    std::vector<int>& ranks = folds[entry->second].ranks;
    if (ranks.empty() || ranks.back() != item.rank) ranks.push_back(item.rank);
  }
  return folds;
}

/// A user's text, with its later lines indented, so that none can pass for a line of the report.
std::string indented(std::string_view text, std::string_view indent) {
  std::string result;
  for (const char letter : printable(text.substr(0, text.find_last_not_of('\n') + 1))) {
    result += letter;
    if (letter == '\n') result += indent;
  }
  return result;
}

std::string format_sites(const Finding& finding) {
  auto folds = fold_ranks(finding.sites, [](const FindingSite& site) {
    return std::tie(site.file, site.line, site.note);
  });
  std::erase_if(
      folds, [](const auto& fold) { return fold.item->file.empty() && fold.item->note.empty(); });
  // If not all fit, the culprits' must.
  std::ranges::stable_partition(folds, [&](const auto& fold) {
    return std::ranges::binary_search(finding.culprits, fold.ranks.front());
  });
  std::string text;
  for (const auto& [site, ranks] : std::span(folds).first(std::min(folds.size(), lines_max))) {
    const std::string place =
        site->file.empty() ? "" : fmt::format("{}:{}: ", site->file, site->line);
    const std::string note = site->note.empty() ? "" : ": " + site->note;
    text += fmt::format(
        "  {}\n", indented(fmt::format("{}{}{}", place, format_ranks(ranks), note), "      "));
  }
  if (folds.size() > lines_max)
    text += fmt::format("  and {} more, which the JSON report lists\n", folds.size() - lines_max);
  return text;
}

std::string format_values(const Output& output) {
  constexpr std::size_t shown_max = 8;
  const auto width = static_cast<std::size_t>(size_of(output.dtype));
  const std::size_t count = output.bytes.size() / width;
  std::string text;
  for (std::size_t index = 0; index < std::min(count, shown_max); ++index) {
    text += (index == 0 ? "" : ", ") +
            format_scalar(to_scalar(&output.bytes[index * width], output.dtype));
  }
  return fmt::format("[{}{}]", text, count > shown_max ? ", ..." : "");
}

std::string format_outputs(const std::vector<Output>& outputs) {
  const auto folds = fold_ranks(outputs, [](const Output& output) {
    return std::tie(output.name, output.dtype, output.shape, output.bytes);
  });
  std::string text;
  for (const auto& [output, ranks] : std::span(folds).first(std::min(folds.size(), lines_max))) {
    text += fmt::format("output {} on {}: {} {} = {}\n", quote(output->name), format_ranks(ranks),
                        name_of(output->dtype), format_list(output->shape), format_values(*output));
  }
  if (folds.size() > lines_max)
    text +=
        fmt::format("and {} more outputs, which the JSON report lists\n", folds.size() - lines_max);
  return text;
}

std::string format_verdict(const Report& report) {
  if (!report.expectation) return report.passed() ? "passed" : "FAILED";
  std::string expected = report.expectation->finding;
  if (auto culprits = report.expectation->culprits) {
    std::ranges::sort(*culprits);
    expected += " by " + format_ranks(*culprits);
  }
  return report.as_expected() ? "passed, with the expected " + expected
                              : "FAILED, expected " + expected;
}

}  // namespace

std::string format_finding(const Finding& finding) {
  std::string text =
      fmt::format("{}[{}]: {}\n", finding.severity == Severity::error ? "error" : "warning",
                  finding.kind, indented(finding.message, "    "));
  if (!finding.culprits.empty()) {
    text += fmt::format("  {}: {}\n", finding.culprits.size() == 1 ? "culprit" : "culprits",
                        format_ranks(finding.culprits));
  }
  return text + format_sites(finding);
}

std::string format_summary(const Report& report) {
  return fmt::format("{}: {} on the {}, seed {}, {} of virtual time, {} events, digest {}\n",
                     format_verdict(report), count_of(report.ranks, "rank"),
                     name_of(report.backend), report.seed, format_duration(report.virtual_time),
                     report.events, report.digest);
}

}  // namespace harness

std::string Report::to_text() const {
  std::string text = harness::format_outputs(outputs);
  for (const Finding& finding : findings) text += harness::format_finding(finding);
  return text + harness::format_summary(*this);
}

}  // namespace ranksim
