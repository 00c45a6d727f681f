#include "harness/checks/numerics/reduction_check.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "core/model/plan_summary.hpp"
#include "core/numerics/magnitude.hpp"
#include "core/numerics/reduction.hpp"
#include "core/support/text.hpp"

namespace ranksim::harness {

using namespace detail;

void ReductionCheck::observe(const Moment& moment) {
  if (moment.pairing == nullptr) return;
  const auto* const taken = moment.event.as<DataTaken>();
  const bool goes_on = taken != nullptr
                           ? note_start(moment, *taken->call)
                           : note_finish(moment, *moment.event.as<DataDelivered>()->call);
  if (!goes_on) moment.pairing->spared |= bit;
}

void ReductionCheck::conclude(const JobState&, std::vector<Verdict>& verdicts) {
  for (auto& [line, verdict] : first_by_line_) verdicts.push_back(std::move(verdict));
}

bool ReductionCheck::applies_to(const Call& call) const {
  return call.type().reduces && call.dtype != DType::boolean && call.op != ReduceOp::min &&
         call.op != ReduceOp::max && !is_bitwise(call.op.kind) && concerns(call);
}

bool ReductionCheck::note_start(const Moment& moment, const Call& call) {
  Pairing& pairing = *moment.pairing;
  auto* reduction = pairing.find_slot<Reduction>(this);
  if (reduction == nullptr || !pairing.is_uniform()) {
    if (!applies_to(call)) return false;
    const Reduction::Terms terms{call.kind, call.dtype, call.op.kind, total_count(call.sources())};
    if (reduction == nullptr) (reduction = &pairing.slot<Reduction>(this))->terms = terms;
    if (terms != reduction->terms) return false;
  }
  add(*reduction, call, moment);
  ++reduction->inputs;
  return !reduction->is_void;
}

bool ReductionCheck::note_finish(const Moment& moment, const Call& call) {
  const Pairing& pairing = *moment.pairing;
  auto* const reduction = pairing.find_slot<Reduction>(this);
  if (reduction == nullptr || reduction->inputs != pairing.parties) return true;
  const std::int64_t count = total_count(call.results());
  if (count == 0) return true;
  const GroupId group = pairing.key.group;
  const int group_rank = moment.job.membership(moment.event.rank, group)->group_rank;
  const int parts_before = is_wide(call.type().input) ? group_rank * call.parts : 0;
  const std::int64_t first =
      total_count(call.sources().first(static_cast<std::size_t>(parts_before)));
  std::optional<Verdict> verdict = judge(*reduction, {call, group, moment.job, first, count});
  // The ranks of an all_reduce all have the same results.
  if (!verdict) return call.kind != CallKind::all_reduce;
  verdict->order = moment.order;
  const Site line = std::ranges::min(pairing.issuers, {}, &Issuer::rank).site;
  const auto [kept, is_new] =
      first_by_line_.try_emplace({line.file, line.line}, *std::move(verdict));
  if (!is_new) return false;
  for (const Issuer& issuer : pairing.issuers) kept->second.finding.sites.push_back(issuer.at());
  return false;
}

bool ReductionCheck::Results::is_by_ring() const {
  return call.plan && call.plan->scheme == Scheme::ring;
}

std::string ReductionCheck::Results::describe() const {
  return fmt::format("the {} {} over {}{}", name_of(call.dtype), name_of(call.op),
                     count_of(job.members(group).size(), "rank"),
                     call.plan ? fmt::format(", by {}", name_of(call.plan->scheme)) : "");
}

}  // namespace ranksim::harness
