#include "python/bridge/group_desk.hpp"

#include "core/group/group_state.hpp"
#include "core/group/subgroup.hpp"

namespace ranksim::python {

void GroupDesk::add(std::int64_t number, ProcessGroup group) {
  // The process knows which of its groups are Gloo's, and refuses these on the others.
  detail::Access::state(group)->takes_bitwise_ops = true;
  groups_.emplace(number, std::move(group));
}

Json GroupDesk::keep(ProcessGroup group, const Request& request) {
  if (!request["label"].is_null()) group.set_label(request.text("label"));
  add(++groups_made_, std::move(group));
  return groups_made_;
}

bool GroupDesk::serve(const Request& request, Message& reply) {
  if (request.op == "new_group" || request.op == "open_group") {
    std::vector<int> members = request["members"];
    const detail::FreeIfStopped guard(members);
    const ProcessGroup& parent = group_in(request);
    std::optional<ProcessGroup> made =
        request.op == "new_group" ? parent.new_group(members, request.options)
                                  : detail::open_subgroup(parent, members, request.text("name"));
    reply.fields["group"] = made ? keep(*std::move(made), request) : Json();
  } else if (request.op == "abort") {
    group_in(request).abort(request.options.site);
  } else if (request.op == "leave") {
    groups_.erase(request.number("group"));
  } else {
    return false;
  }
  return true;
}

}  // namespace ranksim::python
