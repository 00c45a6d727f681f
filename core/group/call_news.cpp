#include "core/group/call_news.hpp"

#include "core/group/undefined_outputs.hpp"
#include "core/platform/fault_hooks.hpp"
#include "core/support/assert.hpp"

namespace ranksim::detail {

void tell_of_inputs(const RankContext& context, GroupId group, const Call& call) {
  RANKSIM_ASSERT(call.has_data());
  if (FaultHooks* const faults = context.job().faults) faults->before_data(context.rank(), call);
  context.emit(DataTaken{group, &call});
}

void tell_of_results(const RankContext& context, GroupId group, const Call& call) {
  RANKSIM_ASSERT(call.has_data());
  context.emit(DataDelivered{group, &call});
  if (may_spoil_its_input(call)) note_rest_of_input(context, group, call);
}

void tell_faults_of_end(const RankContext& context, const Operation& operation) {
  // A fault could not stop the program here, if that is finishing the call itself, as by an abort.
  if (context.job().faults != nullptr && RankContext::current() == nullptr)
    context.job().faults->in_call(context.rank(), operation.calls.front().ordinal);
}

}  // namespace ranksim::detail
