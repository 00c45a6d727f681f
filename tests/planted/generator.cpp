#include "tests/planted/generator.hpp"

#include <algorithm>
#include <cmath>
#include <list>

#include "tests/support/expectations.hpp"

namespace ranksim::tests {
namespace {

using Kind = Op::Kind;

int below(Random& random, std::size_t bound) { return static_cast<int>(random.below(bound)); }

Ints some_of(Ints ranks, std::size_t count, Random& random) {
  while (ranks.size() > count) ranks.erase(ranks.begin() + below(random, ranks.size()));
  return ranks;
}

struct InFlight {
  Work work;
  Tensor output;
  int ops_left;
};

InFlight issue(Rank& self, const ProcessGroup& group, const Op& op, Slip::Kind slip) {
  using enum Slip::Kind;
  const int size = group.size();
  const auto make = [&](int blocks) {
    return self
        .full({blocks * (op.count + (slip == count ? 1 : 0))}, slip == nan ? std::nan("") : 1.0,
              slip == dtype ? DType::float64 : DType::float32)
        .set_label(slip == label ? "another" : "tensor " + std::to_string(op.count));
  };
  const Tensor one = make(1);
  const Tensor all = make(size);
  const ReduceOp reduction = slip == reduce_op ? ReduceOp::max : ReduceOp::sum;
  const int source = slip == bad_root ? size : (op.root + (slip == root ? 1 : 0)) % size;
  switch (op.kind) {
    case Kind::all_reduce: return {group.all_reduce_async(one, reduction), one, op.overlap};
    case Kind::broadcast: return {group.broadcast_async(one, source), one, op.overlap};
    case Kind::all_gather: return {group.all_gather_async(all, one), all, op.overlap};
    case Kind::reduce_scatter:
      return {group.reduce_scatter_async(one, all, reduction), one, op.overlap};
    case Kind::all_to_all: return {group.all_to_all_async(all, make(size)), all, op.overlap};
    case Kind::barrier: return {group.barrier_async(), one, op.overlap};
    case Kind::shift: {
      const auto shift = [&] {
        group.send(make(1), (group.rank() + 1) % size);
        group.recv(one, (group.rank() + size - 1) % size);
      };
      return {group.batch_async(shift), one, op.overlap};
    }
    case Kind::send: break;
  }
  const bool sends = self.rank() == op.ranks[op.root % 2 == 0 ? 0 : 1];
  const Ints members = group.members();
  const int other = op.ranks[0] + op.ranks[1] - self.rank();
  const auto peer = static_cast<int>(std::ranges::find(members, other) - members.begin());
  return {sends ? group.send_async(one, peer) : group.recv_async(one, peer), one, op.overlap};
}

}  // namespace

Script Script::generate(Random& random) {
  Script script{.ranks = 5 + below(random, 8), .groups = {}, .ops = {}};
  script.groups = {counting(script.ranks)};
  for (int more = 1 + below(random, 3); more > 0; --more) {
    const std::size_t size = 3 + random.below(static_cast<std::uint64_t>(script.ranks) - 2);
    script.groups.push_back(some_of(script.groups[0], size, random));
  }
  for (int index = 0; index < 20; ++index) {
    const auto kind = static_cast<Kind>(random.below(8));
    const std::size_t group = random.below(script.groups.size());
    const Ints& members = script.groups[group];
    script.ops.push_back(
        {.kind = kind,
         .group = group,
         .ranks = some_of(members, kind == Kind::send ? 2 : members.size(), random),
         .count = 10 + (2 * index),
         .root = below(random, members.size()),
         .overlap = std::max(0, below(random, 6) - 2)});
  }
  // So that what goes wrong in the last op has somewhere to show.
  script.ops.push_back({Kind::barrier, 0, script.groups[0], 1, 0, 0});
  return script;
}

std::int64_t Script::call_of(int rank, std::size_t op) const {
  const auto has_it = [&](const Op& each) { return std::ranges::count(each.ranks, rank) > 0; };
  return std::ssize(groups) - 1 + std::ranges::count_if(std::span(ops).first(op + 1), has_it);
}

void perform(Rank& self, const Script& script, const Slip& slip) {
  using enum Slip::Kind;
  std::vector<ProcessGroup> groups{self.world()};
  for (const Ints& members : std::span(script.groups).subspan(1))
    groups.push_back(self.world().new_group(members).value_or(ProcessGroup()));

  const bool slips = self.rank() == slip.rank;
  std::vector<Op> ops = script.ops;
  if (slips && slip.kind == swap) std::swap(ops[slip.op], ops[slip.op + 1]);
  std::list<InFlight> in_flight;
  for (std::size_t index = 0; index < ops.size(); ++index) {
    const Op& op = ops[index];
    const Slip::Kind now = slips && index == slip.op ? slip.kind : none;
    if (now == leave) break;
    if (now == raise) throw std::runtime_error("planted");
    if (now == skip || std::ranges::count(op.ranks, self.rank()) == 0) continue;
    self.compute(now == dawdle ? Duration(1h) : Duration(1000 + self.random().below(30'000)));
    in_flight.push_back(issue(self, groups[op.group], op, now));
    if (now == race) in_flight.back().output.fill(0);
    if (now == no_wait) in_flight.pop_back();
    in_flight.remove_if(
        [](InFlight& call) { return call.ops_left-- == 0 && (call.work.wait(), true); });
  }
  for (const InFlight& call : in_flight) call.work.wait();
}

}  // namespace ranksim::tests
