#include <fmt/core.h>

#include <algorithm>

#include "core/support/text.hpp"
#include "harness/replay/replayer.hpp"
#include "harness/report/fold.hpp"

namespace ranksim {
namespace {

using namespace detail;

bool has_no_error(const Report& report, bool counts_warnings) {
  return report.findings.empty() || (report.passed() && !counts_warnings);
}

std::string name_of_finding(const Report& report, bool counts_warnings) {
  if (has_no_error(report, counts_warnings)) return "no error";
  const Finding& first = report.findings.front();
  return printable(first.kind) +
         (first.culprits.empty() ? "" : " by " + format_ranks(first.culprits));
}

/// What a replay on another engine has changed.
std::string what_it_took(const Replay& replay) {
  std::string text;
  if (replay.seed != replay.recorded.seed) text = fmt::format(" with seed {}", replay.seed);
  if (!replay.same_engine && !std::ranges::equal(replay.faults, replay.recorded.faults, {},
                                                 &Fault::to_string, &Fault::to_string))
    text += text.empty() ? " with the faults changed" : " and the faults changed";
  return text;
}

std::string format_rank(const Snapshot::RankView& view) {
  constexpr std::size_t tensors_max = 24;
  std::string text = view.state;
  const FindingSite& site = view.site;
  if (site.line != 0) text += fmt::format(" at {}:{}", site.file, site.line);
  if (!site.note.empty()) text += fmt::format(": {}", first_line(site.note));
  text += "\n";
  for (const std::string& call : view.pending_calls) text += fmt::format("  pending: {}\n", call);
  for (const auto& tensor :
       std::span(view.tensors).first(std::min(view.tensors.size(), tensors_max))) {
    text += fmt::format("  tensor{}: {} {} = {}{}\n",
                        tensor.name.empty() ? "" : " " + quote(tensor.name), name_of(tensor.dtype),
                        format_list(tensor.shape), tensor.values,
                        tensor.made_at.empty() ? "" : ", made at " + tensor.made_at);
  }
  if (view.tensors.size() > tensors_max)
    text += fmt::format("  and {} more tensors, which the JSON lists\n",
                        view.tensors.size() - tensors_max);
  return text;
}

}  // namespace

std::string harness::format_comparison(const Replay& replay) {
  const Report& recorded = replay.recorded;
  const bool is_real = recorded.backend != Backend::emulator;
  const std::string then = name_of_finding(recorded, !is_real);
  const std::string finding =
      !replay.same_finding ? fmt::format("the recording has {}, but this run has {}", then,
                                         name_of_finding(replay, !is_real))
      : has_no_error(recorded, !is_real) ? "neither has an error"
                                         : fmt::format("the same finding came back{}: {}",
                                                       is_real ? "" : what_it_took(replay), then);
  if (is_real)
    return fmt::format("replayed the calls of a run on {}, and {}\n", name_of(recorded.backend),
                       finding);
  if (replay.same_digest) {
    return fmt::format("replayed exactly: the digest is the recording's{}{}\n",
                       replay.same_engine ? "" : ", though the engine has changed",
                       replay.same_finding ? "" : "; " + finding);
  }
  return fmt::format(
      "the digest differs from the recording's {}, since {}\n{}\n", printable(recorded.digest),
      replay.same_engine ? "the program has changed or is not deterministic"
                         : fmt::format("the engine has changed since ranksim {} recorded it",
                                       printable(replay.recorded_by)),
      finding);
}

std::string harness::format_ways_in(const Report& report) {
  if (report.findings.empty() || report.findings.front().event == 0) return {};
  return fmt::format("to look inside, add --stop-at {} or --break\n",
                     report.findings.front().event);
}

std::string Snapshot::to_text() const {
  struct Entry {
    int rank;
    std::string text;
  };
  std::vector<Entry> entries;
  entries.reserve(ranks.size());
  for (const RankView& view : ranks)
    entries.push_back({static_cast<int>(entries.size()), format_rank(view)});

  std::string text =
      fmt::format("stopped after event {}, at {}: {}\n", event, format_duration(time), what);
  for (const auto& [entry, alike] :
       harness::fold_ranks(entries, [](const Entry& each) { return std::string_view(each.text); }))
    text += fmt::format("{}: {}", format_ranks(alike), entry->text);
  if (keys.empty()) text += "store: no keys\n";
  for (const Key& key : keys) {
    if (&key == keys.data() || key.server != (&key - 1)->server)
      text += fmt::format("store of {}:\n", key.server);
    text += fmt::format("  {} = {}\n", quote(key.key), key.value);
  }
  return printable(text);
}

std::string Replay::to_text(const TextOptions& text_options) const {
  if (snapshot) return snapshot->to_text() + harness::format_comparison(*this);
  const bool is_all_that_is_left = !same_engine && !same_finding && !recorded.passed();
  return Report::to_text(text_options) + harness::format_comparison(*this) +
         harness::format_ways_in(*this) +
         (is_all_that_is_left ? "\nthe recorded report was:\n" + recorded.to_text(text_options)
                              : "");
}

}  // namespace ranksim
