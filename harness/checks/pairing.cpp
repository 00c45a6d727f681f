
#include <set>

#include "core/support/assert.hpp"
#include "core/support/text.hpp"
#include "core/tensor/tensor_state.hpp"
#include "harness/checks/table.hpp"

namespace ranksim::harness {
namespace {

using namespace detail;

/// The tensors that stand for this rank's own part, and so should mean the same on every rank.
std::span<const Tensor> own_tensors(const Call& call) {
  if (call.type().takes_splits() && call.read.size() != 1) return {};
  const bool is_received = (is_wide(call.type().input) && !is_wide(call.type().output)) ||
                           (call.kind == CallKind::broadcast && call.is_out_of_place());
  return is_received || call.read.empty() ? call.written : call.read;
}

/// By the tensor's place in a coalesced call, and its label.
using Labels = std::map<std::size_t, std::map<std::string, std::vector<Issuer>>>;

/// `pairing`: calls that agree in every argument carry tensors with different labels, so they have
/// paired by accident. Only the first is reported, since ranks that are out of step stay so.
///
/// A rank may just name its tensor otherwise. It is an error once both sides of a collective have
/// passed the other's label too: then they take the same tensors in different orders.
class PairingCheck final : public Check {
 public:
  EventKinds interests() const override { return event_kinds<CallIssued>(); }
  bool minds_routine() const override { return false; }

  void observe(const Moment& moment) override {
    const auto* issued = moment.live_call();
    if (issued == nullptr) return;
    const auto has_label = [](const Tensor& each) { return !Access::state(each)->label.empty(); };
    has_seen_labels_ =
        has_seen_labels_ || std::ranges::any_of(own_tensors(*issued->call), has_label);
    if (has_seen_labels_) compare_labels(moment, *issued->call);
  }

  void conclude(const JobState&, std::vector<Verdict>& verdicts) override {
    if (first_) verdicts.push_back(*first_);
  }

  void add_evidence(Verdict& error) const override {
    if (first_ && first_->order < error.order && is_out_of_step(error.finding))
      error.finding.message += "\nbefore that, " + first_->finding.message;
  }

 private:
  // Apart, so that a program without labels does not pay for its frame.
  [[gnu::noinline]] void compare_labels(const Moment& moment, const Call& call) {
    const JobState& job = moment.job;
    RANKSIM_ASSERT(moment.pairing != nullptr &&
                   moment.pairing->issuers.back().rank == moment.event.rank);
    Pairing& pairing = *moment.pairing;
    const CallKey& key = pairing.key;
    if (first_) {
      if (!key.is_transfer() && role_ == std::pair(key.group, call.peer))
        note_later_use(moment.event.rank, call);
      return;
    }
    const std::span<const Tensor> tensors = own_tensors(call);
    for (std::size_t part = 0; part < tensors.size(); ++part) {
      const std::string& label = Access::state(tensors[part])->label;
      if (!label.empty()) pairing.slot<Labels>(this)[part][label].push_back(pairing.issuers.back());
    }
    const Labels* const labels = pairing.find_slot<Labels>(this);
    if (labels == nullptr || !pairing.is_complete()) return;
    for (const auto& [part, sides] : *labels) {
      if (sides.size() < 2 || first_) continue;
      first_ = {.finding = describe(sides, job.call_name(call, key.group)), .order = moment.order};
      if (!key.is_transfer()) role_ = {key.group, call.peer};
      for (const auto& [label, issuers] : sides) sides_[label] = ranks_of(issuers);
    }
  }

  /// For a later collective with the first one's group and root.
  void note_later_use(int rank, const Call& call) {
    RANKSIM_ASSERT(first_.has_value() && sides_.size() >= 2);
    for (const Tensor& tensor : own_tensors(call)) {
      const std::string& label = Access::state(tensor)->label;
      const auto side = sides_.find(label);
      if (side != sides_.end() && !is_among(rank, side->second)) crossed_over_.insert(label);
    }
    if (crossed_over_.size() < 2) return;
    first_->finding.severity = Severity::error;
    first_->finding.message += "\nlater, each side passed the other's";
    role_.reset();
  }

  static Finding describe(const Labels::mapped_type& issuers_by_label, const std::string& call) {
    Finding finding{.kind = "pairing", .severity = Severity::warning};
    Sides sides;
    for (const auto& [label, issuers] : issuers_by_label) {
      sides.push_back({ranks_of(issuers), quote(label)});
      for (const Issuer& issuer : issuers)
        finding.sites.push_back(issuer.at("passed " + quote(label)));
    }
    finding.message = call + " paired different tensors: " + format_sides(sides);
    finding.culprits = outvoted(sides);
    return finding;
  }

  bool has_seen_labels_ = false;
  std::optional<Verdict> first_;
  std::optional<std::pair<GroupId, int>> role_;
  /// By label, the ranks that passed it then.
  std::map<std::string, std::vector<int>> sides_;
  std::set<std::string> crossed_over_;
};

}  // namespace

std::unique_ptr<Check> make_pairing_check(const Options&) {
  return std::make_unique<PairingCheck>();
}

}  // namespace ranksim::harness
