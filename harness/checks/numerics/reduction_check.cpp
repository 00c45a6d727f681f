#include "harness/checks/numerics/reduction_check.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "core/algorithms/schedule.hpp"
#include "core/numerics/magnitude.hpp"
#include "core/numerics/reduction.hpp"
#include "core/support/hash.hpp"
#include "core/support/text.hpp"

namespace ranksim::harness {

using namespace detail;

void ReductionCheck::observe(const Moment& moment) {
  if (moment.pairing == nullptr) return;
  if (const auto* taken = moment.event.as<DataTaken>()) {
    if (applies_to(*taken->call)) note_start(moment, *taken->call);
  } else if (const auto* delivered = moment.event.as<DataDelivered>()) {
    if (applies_to(*delivered->call)) note_finish(moment, *delivered->call);
  }
}

void ReductionCheck::conclude(const JobState&, std::vector<Verdict>& verdicts) {
  for (auto& [line, verdict] : first_by_line_) verdicts.push_back(std::move(verdict));
}

bool ReductionCheck::applies_to(const Call& call) const {
  return call.type().reduces && call.dtype != DType::boolean && call.op != ReduceOp::min &&
         call.op != ReduceOp::max && !is_bitwise(call.op.kind) && concerns(call);
}

void ReductionCheck::note_start(const Moment& moment, const Call& call) {
  auto& reduction = moment.pairing->slot<Reduction>(this);
  const std::uint64_t terms =
      hash_fields(call.kind, call.dtype, call.op.kind, total_count(call.sources()));
  if (reduction.inputs == 0) reduction.terms = terms;
  reduction.is_void |= terms != reduction.terms;
  if (!reduction.is_void) add(reduction, call, moment);
  ++reduction.inputs;
}

void ReductionCheck::note_finish(const Moment& moment, const Call& call) {
  const JobState& job = moment.job;
  const Pairing& pairing = *moment.pairing;
  const CallKey& key = pairing.key;
  auto* const reduction = pairing.find_slot<Reduction>(this);
  if (reduction == nullptr) return;
  const std::int64_t count = total_count(call.results());
  if (!reduction->is_void && count > 0 && reduction->inputs == pairing.parties) {
    const int group_rank = job.membership(moment.event.rank, key.group)->group_rank;
    std::optional<Verdict> verdict =
        judge(*reduction, {call, key.group, job, first_result_of(call, group_rank), count});
    // The ranks of an all_reduce all have the same results.
    reduction->is_void = verdict || call.kind == CallKind::all_reduce;
    const Site line = verdict ? std::ranges::min(pairing.issuers, {}, &Issuer::rank).site : Site{};
    if (verdict && !first_by_line_.contains({line.file, line.line})) {
      verdict->order = moment.order;
      for (const Issuer& issuer : pairing.issuers) verdict->finding.sites.push_back(issuer.at());
      first_by_line_[{line.file, line.line}] = *std::move(verdict);
    }
  }
}

bool ReductionCheck::Results::is_by_tree() const {
  return call.kind == CallKind::all_reduce &&
         choose_algorithm(call, job.members(group).size(), job.options().algorithm) ==
             Algorithm::tree;
}

std::string ReductionCheck::Results::describe() const {
  return fmt::format("the {} {} over {}, by {}", name_of(call.dtype), name_of(call.op),
                     count_of(job.members(group).size(), "rank"), is_by_tree() ? "tree" : "ring");
}

}  // namespace ranksim::harness
