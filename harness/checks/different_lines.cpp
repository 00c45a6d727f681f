#include <fmt/core.h>

#include <algorithm>

#include "core/support/assert.hpp"
#include "core/support/text.hpp"
#include "harness/checks/table.hpp"

namespace ranksim::harness {
namespace {

using namespace detail;

struct Line {
  Site site;
  std::vector<int> ranks;
};

/// It has no finding of its own, since ranks may well make one collective from different lines. But
/// when they turn out to be out of step, the first such call is often where they slipped.
class DifferentLinesCheck final : public Check {
 public:
  EventKinds interests() const override { return event_kinds<CallIssued>(); }
  bool minds_routine() const override { return false; }

  void observe(const Moment& moment) override {
    const auto* issued = moment.live_call();
    if (issued == nullptr || moment.pairing->key.is_transfer() || !moment.pairing->is_complete())
      return;
    const auto& issuers = moment.pairing->issuers;
    const auto is_like_the_first = [&](const Issuer& issuer) {
      return is_same_line(issuer.site, issuers[0].site);
    };
    if (!std::ranges::all_of(issuers, is_like_the_first)) note(moment, *issued);
  }

  void add_evidence(Verdict& error) const override {
    if (!is_out_of_step(error.finding)) return;
    const Slip* best = nullptr;
    const auto merit = [&](const Slip& slip) {
      return std::pair(slip.odd_ones == error.finding.culprits, ~slip.order);
    };
    for (const auto& [lines, slip] : slips_) {
      if (slip.order < error.order && (best == nullptr || merit(slip) > merit(*best))) best = &slip;
    }
    if (best != nullptr) error.finding.message += "\n" + best->text;
  }

 private:
  struct Slip {
    std::vector<int> odd_ones;
    std::uint64_t order;
    std::string text;
  };

  [[gnu::noinline]] void note(const Moment& moment, const CallIssued& issued) {
    std::vector<Line> lines;
    for (const Issuer& issuer : moment.pairing->issuers) {
      auto line = std::ranges::find_if(
          lines, [&](const Line& each) { return is_same_line(each.site, issuer.site); });
      if (line == lines.end()) line = lines.insert(line, {issuer.site, {}});
      line->ranks.push_back(issuer.rank);
    }
    RANKSIM_ASSERT(lines.size() >= 2);

    constexpr std::size_t shown_max = 3;
    Sides sides;
    sides.reserve(lines.size());
    for (Line& line : lines)
      sides.push_back({sorted_set(std::move(line.ranks)), format_site(line.site)});
    std::ranges::sort(sides);
    std::string places;
    for (const Side& side : sides) places += side.words + " ";
    if (slips_.contains(places)) return;

    std::string text = fmt::format("before that, {} came from different lines",
                                   moment.job.call_name(*issued.call, issued.group));
    for (const auto& [ranks, line] : std::span(sides).first(std::min(sides.size(), shown_max)))
      text += fmt::format("\n  {} on {}", line, format_ranks(ranks));
    constexpr std::size_t slips_max = 256;
    if (slips_.size() < slips_max)
      slips_[places] = {outvoted(sides), moment.order, std::move(text)};
  }

  /// The first for each set of lines.
  std::map<std::string, Slip> slips_;
};

}  // namespace

std::unique_ptr<Check> make_different_lines_check(const Options&) {
  return std::make_unique<DifferentLinesCheck>();
}

}  // namespace ranksim::harness
