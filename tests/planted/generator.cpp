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
  int ops_left = 0;
};

/// Each op stands on a line of its own, as in a program that someone has written out.
CallOptions at_line_of(const Op& op) { return {.site = {"generated", static_cast<int>(op.count)}}; }

InFlight issue_pair(Rank& self, const ProcessGroup& group, const Op& op, Slip::Kind slip,
                    const CallOptions& how) {
  using enum Slip::Kind;
  const Tensor first = self.full({op.count}, 1);
  const Tensor second = slip == chain_in_batch ? first : self.full({op.count}, 1);
  if (slip == unbatch) {
    group.all_reduce(first, ReduceOp::sum, how);
    return {group.all_reduce_async(second, ReduceOp::sum, how), second, op.overlap};
  }
  const auto both = [&] {
    group.all_reduce(first, ReduceOp::sum, how);
    if (slip == read_in_batch) first.to_vector<float>();
    group.all_reduce(second, ReduceOp::sum, how);
  };
  return {group.batch_async(both, how), second, op.overlap};
}

InFlight issue(Rank& self, const ProcessGroup& group, const Op& op, Slip::Kind slip, bool blocks) {
  using enum Slip::Kind;
  const CallOptions how = at_line_of(op);
  const int size = group.size();
  const auto make = [&](int parts) {
    return self
        .full({parts * (op.count + (slip == count ? 1 : 0))}, slip == nan ? std::nan("") : 1.0,
              slip == dtype ? DType::float64 : DType::float32)
        .set_label(slip == label ? "another" : "tensor " + std::to_string(op.count));
  };
  const Tensor one = make(1);
  const Tensor all = make(size);
  const ReduceOp reduction = slip == reduce_op ? ReduceOp::max : ReduceOp::sum;
  const int source = slip == bad_root ? size : (op.root + (slip == root ? 1 : 0)) % size;
  if (blocks && op.overlap == 0 && slip != race && slip != no_wait) {
    switch (op.kind) {
      case Kind::all_reduce: group.all_reduce(one, reduction, how); return {};
      case Kind::broadcast: group.broadcast(one, source, how); return {};
      case Kind::all_gather: group.all_gather(all, one, how); return {};
      case Kind::reduce_scatter: group.reduce_scatter(one, all, reduction, how); return {};
      case Kind::barrier: group.barrier(how); return {};
      case Kind::reduce: group.reduce(one, source, reduction, how); return {};
      default: break;
    }
  }
  switch (op.kind) {
    case Kind::all_reduce: return {group.all_reduce_async(one, reduction, how), one, op.overlap};
    case Kind::broadcast: return {group.broadcast_async(one, source, how), one, op.overlap};
    case Kind::all_gather: return {group.all_gather_async(all, one, how), all, op.overlap};
    case Kind::reduce_scatter:
      return {group.reduce_scatter_async(one, all, reduction, how), one, op.overlap};
    case Kind::all_to_all: return {group.all_to_all_async(all, make(size), how), all, op.overlap};
    case Kind::barrier: return {group.barrier_async(how), one, op.overlap};
    case Kind::reduce: return {group.reduce_async(one, source, reduction, how), one, op.overlap};
    case Kind::gather: return {group.gather_async(all, one, source, how), one, op.overlap};
    case Kind::scatter: return {group.scatter_async(one, all, source, how), one, op.overlap};
    case Kind::pair: return issue_pair(self, group, op, slip, how);
    case Kind::shift: {
      const auto shift = [&] {
        group.send(make(1), (group.rank() + 1) % size, how);
        group.recv(one, (group.rank() + size - 1) % size, how);
      };
      return {group.batch_async(shift, how), one, op.overlap};
    }
    case Kind::send:
    case Kind::key: break;
  }
  const Ints members = group.members();
  const int other = op.ranks[0] + op.ranks[1] - self.rank();
  const auto peer = static_cast<int>(std::ranges::find(members, other) - members.begin());
  return {self.rank() == op.giver() ? group.send_async(one, peer, how)
                                    : group.recv_async(one, peer, how),
          one, op.overlap};
}

void use_key(Rank& self, const Op& op) {
  const std::string key = std::to_string(op.count);
  if (self.rank() == op.giver()) {
    self.store().set(key, "", at_line_of(op));
  } else {
    self.store().wait({key}, at_line_of(op));
  }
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
    // Sends come twice as often as each of the others.
    const int draw = below(random, static_cast<std::size_t>(Kind::key) + 2);
    const Kind kind = draw > static_cast<int>(Kind::key) ? Kind::send : static_cast<Kind>(draw);
    const std::size_t group = random.below(script.groups.size());
    const Ints& members = script.groups[group];
    script.ops.push_back(
        {.kind = kind,
         .group = group,
         .ranks = some_of(members, kind >= Kind::send ? 2 : members.size(), random),
         .count = 10 + (2 * index),
         .root = below(random, members.size()),
         .overlap = std::max(0, below(random, 6) - 2)});
  }
  // So that what goes wrong in the last op has somewhere to show.
  script.ops.push_back({Kind::barrier, 0, script.groups[0], 50, 0, 0});
  return script;
}

std::int64_t Script::call_of(int rank, std::size_t op) const {
  const auto has_it = [&](const Op& each) { return each.is_call() && each.has(rank); };
  return std::ssize(groups) - 1 + std::ranges::count_if(std::span(ops).first(op + 1), has_it);
}

void perform(Rank& self, const Script& script, const Slip& slip) {
  using enum Slip::Kind;
  std::vector<ProcessGroup> groups{self.world()};
  for (const Ints& members : std::span(script.groups).subspan(1))
    groups.push_back(self.world().new_group(members).value_or(ProcessGroup()));

  const bool slips = self.rank() == slip.rank;
  std::vector<Op> ops = script.ops;
  const auto slipped = ops.begin() + static_cast<std::ptrdiff_t>(slip.op);
  if (slips && slip.kind == swap) std::rotate(slipped, slipped + 1, slipped + 2);
  if (slips && slip.kind == put_off) std::rotate(slipped, slipped + 1, slipped + 3);
  const auto finish = [&](const InFlight& call) {
    slip.kind == skip_unheard ? self.synchronize() : call.work.wait();
  };
  std::list<InFlight> in_flight;
  for (std::size_t index = 0; index < ops.size(); ++index) {
    const Op& op = ops[index];
    const Slip::Kind now = slips && index == slip.op ? slip.kind : none;
    if (now == leave) break;
    if (now == raise) throw std::runtime_error("planted");
    if (now == exit) std::exit(0);  // NOLINT(concurrency-mt-unsafe): it is the bug
    if (now == abort) std::abort();
    if (now == skip || now == skip_unheard || !op.has(self.rank())) continue;
    self.compute(now == dawdle ? Duration(1h) : Duration(1000 + self.random().below(30'000)));
    if (!op.is_call()) {
      use_key(self, op);
      continue;
    }
    in_flight.push_back(issue(self, groups[op.group], op, now, script.blocks));
    if (!in_flight.back().output) in_flight.pop_back();
    if (now == race) in_flight.back().output.fill(0);
    if (now == no_wait) in_flight.pop_back();
    in_flight.remove_if(
        [&](InFlight& call) { return call.ops_left-- == 0 && (finish(call), true); });
  }
  for (const InFlight& call : in_flight) finish(call);
  if (!slips || slip.kind != leave) self.compute(script.epilogue);
}

}  // namespace ranksim::tests
