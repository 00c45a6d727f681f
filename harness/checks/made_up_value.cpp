#include <fmt/core.h>

#include <map>

#include "core/support/text.hpp"
#include "harness/checks/table.hpp"

namespace ranksim::harness {
namespace {

using namespace detail;

/// `made_up_value`: under `shapes_only`, the program has read what no GPU computed. One warning has
/// all of the lines, with what each rank first got there.
class MadeUpValueCheck final : public Check {
 public:
  EventKinds interests() const override { return {}; }

  void hear(const Remark& remark, std::uint64_t order, const JobState& job) override {
    const auto* made_up = remark.as<ValueMadeUp>();
    if (made_up == nullptr) return;
    FindingSite site = job.site(remark.rank, made_up->site, std::string(made_up->what));
    const auto [place, is_new] = places_.try_emplace({site.file, site.line}, lines_.size());
    if (is_new) lines_.push_back({order});
    lines_[place->second].by_rank.try_emplace(remark.rank, std::move(site));
  }

  void conclude(const JobState&, std::vector<Verdict>& verdicts) override {
    if (lines_.empty()) return;
    Finding finding{.kind = "made_up_value", .severity = Severity::warning};
    for (const Line& line : lines_) {
      for (const auto& [rank, site] : line.by_rank) finding.sites.push_back(site);
    }
    finding.message =
        fmt::format("{} read values that were never computed, at {}",
                    format_ranks(ranks_of(finding.sites)), count_of(std::ssize(lines_), "line"));
    verdicts.push_back({std::move(finding), Verdict::Role::independent, lines_.front().order});
  }

  void add_evidence(Verdict& error) const override {
    if (lines_.empty() || error.finding.kind == "made_up_value") return;
    error.finding.message += "\nthe program had read made-up values, which may have led to this";
  }

 private:
  struct Line {
    std::uint64_t order;
    std::map<int, FindingSite> by_rank{};
  };

  /// In the order in which they were first reached.
  std::vector<Line> lines_;
  std::map<SourceLine, std::size_t> places_;
};

}  // namespace

std::unique_ptr<Check> make_made_up_value_check(const Options& options) {
  return options.shapes_only ? std::make_unique<MadeUpValueCheck>() : nullptr;
}

}  // namespace ranksim::harness
