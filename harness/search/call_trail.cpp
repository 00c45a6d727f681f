#include "harness/search/call_trail.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "core/model/plan_summary.hpp"
#include "core/numerics/magnitude.hpp"
#include "core/support/hash.hpp"
#include "core/support/text.hpp"
#include "core/tensor/tensor_state.hpp"
#include "harness/run/report_fields.hpp"
#include "harness/state/job_state.hpp"
#include "harness/state/sites.hpp"

namespace ranksim {
namespace real {

RANKSIM_FIELDS(harness::CallPlace, it.attempt, it.group, it.lane, it.position);
RANKSIM_FIELDS(harness::CallTrail::Issue, it.rank, it.place, it.hash, it.name, it.site,
               it.arguments);
RANKSIM_FIELDS(harness::CallTrail::Sum, it.place, it.inputs, it.results, it.is_finite, it.name,
               it.site, it.plan);
RANKSIM_FIELDS(harness::CallTrail, it.issues, it.sums, it.results);

}  // namespace real

namespace harness {
namespace {

using namespace detail;

CallPlace place_of_call(const Call& call, GroupId group, const JobState& job) {
  if (!is_point_to_point(call.kind)) return {job.attempt(), group, 0, call.sequence};
  return {job.attempt(), group, (call.peer + 1) * (call.kind == CallKind::send ? 1 : -1),
          call.turn};
}

bool is_sum_of_floats(const Call& call) {
  return call.plan && call.type().reduces && is_floating_point(call.dtype);
}

std::span<const std::byte> bytes_in(const Buffer& buffer, DType dtype) {
  return {buffer.data, static_cast<std::size_t>(buffer.count * size_of(dtype))};
}

std::uint64_t hash_of_values(int rank, std::span<const Buffer> buffers, DType dtype) {
  auto hash = static_cast<std::uint64_t>(rank);
  for (const Buffer& buffer : buffers) hash = hash_bytes(bytes_in(buffer, dtype), hash);
  return hash;
}

CallTrail::Issue issue_of(int rank, const Call& call, GroupId group, const JobState& job) {
  // The length of a pickled object says nothing of the program's course.
  const auto may_vary = [](const Tensor& tensor) { return Access::state(tensor)->may_vary; };
  const bool is_opaque =
      std::ranges::any_of(call.read, may_vary) || std::ranges::any_of(call.written, may_vary);
  std::uint64_t hash = hash_fields(call.kind, call.dtype, call.op.kind, call.peer, call.site.line,
                                   hash_text(call.site.file));
  for (const auto* const side : {&call.inputs, &call.outputs}) {
    for (const Buffer& buffer : *side) hash = hash_fields(hash, is_opaque ? 0 : buffer.count);
  }
  const std::int64_t count = std::max(total_count(call.inputs), total_count(call.outputs));
  return {rank,
          place_of_call(call, group, job),
          hash,
          job.call_name(call, group),
          finding_site(rank, call.site),
          count == 0 ? "" : fmt::format(" of {} {}", count, name_of(call.dtype))};
}

}  // namespace

CallTrail::Sum& TrailKeeper::sum_for(int rank, const Call& call, GroupId group,
                                     const JobState& job) {
  const auto [entry, is_new] =
      sums_.try_emplace(place_of_call(call, group, job), trail.sums.size());
  if (is_new) {
    trail.sums.push_back(
        {.place = entry->first, .name = job.call_name(call, group), .plan = call.plan->describe()});
  }
  CallTrail::Sum& sum = trail.sums[entry->second];
  if (is_new || rank < sum.site.rank) sum.site = finding_site(rank, call.site);
  return sum;
}

void TrailKeeper::keep_result(int rank, const Call& call, const CallPlace& place) {
  constexpr std::size_t lines_max = 1024;
  const std::int64_t count = total_count(call.results());
  if (count == 0) return;
  if (focus_ && place != *focus_) return;
  const std::string name = fmt::format("{} at {}", name_of(call.kind), format_site(call.site));
  if (!focus_ && results_.size() == lines_max && !results_.contains({name, rank, count})) return;
  const auto [entry, is_new] = results_.try_emplace({name, rank, count}, trail.results.size());
  Output& result = is_new ? trail.results.emplace_back() : trail.results[entry->second];
  result = {rank, name, call.dtype, {count}};
  for (const Buffer& buffer : call.results())
    std::ranges::copy(bytes_in(buffer, call.dtype), std::back_inserter(result.bytes));
}

void TrailKeeper::watch(const Event& event, std::uint64_t, const JobState& job) {
  if (const auto* issued = event.as<CallIssued>()) {
    trail.issues.push_back(issue_of(event.rank, *issued->call, issued->group, job));
  } else if (const auto* taken = event.as<DataTaken>(); taken && is_sum_of_floats(*taken->call)) {
    const Call& call = *taken->call;
    sum_for(event.rank, call, taken->group, job).inputs +=
        hash_of_values(event.rank, call.sources(), call.dtype);
  } else if (const auto* got = event.as<DataDelivered>(); got && is_sum_of_floats(*got->call)) {
    const Call& call = *got->call;
    CallTrail::Sum& sum = sum_for(event.rank, call, got->group, job);
    sum.results += hash_of_values(event.rank, call.results(), call.dtype);
    sum.is_finite &= !first_non_finite(call.results(), call.dtype);
    // The members of an all_reduce all get the same.
    if (call.kind != CallKind::all_reduce || job.members(got->group)[0] == event.rank)
      keep_result(event.rank, call, sum.place);
  }
}

std::string to_bytes(const CallTrail& trail) { return real::to_bytes(trail); }
CallTrail trail_from(std::string_view bytes) { return real::from_bytes<CallTrail>(bytes); }

}  // namespace harness
}  // namespace ranksim
