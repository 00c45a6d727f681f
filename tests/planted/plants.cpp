#include "tests/planted/plants.hpp"

#include "tests/support/expectations.hpp"

namespace ranksim::tests {
namespace {

using Kind = Op::Kind;

Plant::Fits of_kind(std::set<Kind> kinds) {
  return [kinds = std::move(kinds)](const Script& script, const Slip& slip) {
    return kinds.contains(script.ops[slip.op].kind);
  };
}

bool is_call(const Script& script, const Slip& slip) { return script.ops[slip.op].is_call(); }

bool sets_a_key(const Script& script, const Slip& slip) {
  const Op& op = script.ops[slip.op];
  return op.kind == Kind::key && op.giver() == slip.rank;
}

Ints in_both(const Op& first, const Op& second) {
  Ints both;
  std::ranges::set_intersection(first.ranks, second.ranks, std::back_inserter(both));
  return both;
}

/// The next op is a call on another group, which the rank shares with `witnesses` others, or more.
Plant::Fits swappable(std::size_t witnesses, bool has_a_send) {
  return [=](const Script& script, const Slip& slip) {
    const Op& first = script.ops[slip.op];
    const Op& second = script.ops[slip.op + 1];
    const auto is_fit = [&](const Op& op) { return op.is_collective() || op.kind == Kind::send; };
    return is_fit(first) && is_fit(second) && first.group != second.group &&
           (first.kind == Kind::send || second.kind == Kind::send) == has_a_send &&
           second.has(slip.rank) && in_both(first, second).size() > witnesses;
  };
}

/// Only a chain of other ranks says that the op comes before the next but one.
bool closes_a_ring_of_three(const Script& script, const Slip& slip) {
  if (slip.op + 2 >= script.ops.size()) return false;
  const std::span ops = std::span(script.ops).subspan(slip.op, 3);
  const auto is_fit = [](const Op& op) { return op.is_collective() || op.kind == Kind::send; };
  return std::ranges::all_of(ops, is_fit) && ops[0].group != ops[2].group &&
         in_both(ops[0], ops[2]) == Ints{slip.rank} && !ops[1].has(slip.rank) &&
         !in_both(ops[0], ops[1]).empty() && !in_both(ops[1], ops[2]).empty();
}

Ints lone_links_of_the_ring(const Script& script, const Slip& slip) {
  Ints ranks;
  for (const std::size_t op : {slip.op, slip.op + 1}) {
    const Ints link = in_both(script.ops[op], script.ops[op + 1]);
    if (link.size() == 1) ranks.push_back(link[0]);
  }
  return ranks;
}

Ints both_ends(const Script& script, const Slip& slip) { return script.ops[slip.op].ranks; }

Ints in_both_ops(const Script& script, const Slip& slip) {
  return in_both(script.ops[slip.op], script.ops[slip.op + 1]);
}

int next_after(const Script& script, const Slip& slip) {
  const Ints& ranks = script.ops[slip.op].ranks;
  const auto next = std::ranges::upper_bound(ranks, slip.rank);
  return next == ranks.end() ? ranks.front() : *next;
}

std::vector<Plant> bugs() {
  using enum Slip::Kind;
  const auto with_a_tensor =
      of_kind({Kind::all_reduce, Kind::all_gather, Kind::reduce_scatter, Kind::all_to_all});
  const auto rooted = of_kind({Kind::broadcast, Kind::reduce, Kind::gather, Kind::scatter});
  const auto a_send = of_kind({Kind::send});
  const auto a_pair = of_kind({Kind::pair});
  // What a missing call runs into depends on the calls that come next.
  const std::set<std::string> out_of_step{"mismatch", "deadlock", "unmatched_call", "pairing"};
  const std::set<std::string> out_of_order{"deadlock", "group_order"};
  return {{"count", {"mismatch"}, count, with_a_tensor},
          {"dtype", {"mismatch"}, dtype, with_a_tensor},
          {"op",
           {"mismatch"},
           reduce_op,
           of_kind({Kind::all_reduce, Kind::reduce_scatter, Kind::reduce})},
          {"root", {"mismatch"}, root, rooted},
          {"bad_root", {"usage"}, bad_root, rooted},
          {"rooted_count", {"mismatch"}, count, rooted},
          {"rooted_dtype", {"mismatch"}, dtype, rooted},
          {"send_count", {"mismatch"}, count, a_send, nullptr, both_ends},
          {"label", {"pairing"}, label, with_a_tensor},
          {"nan", {"non_finite"}, nan, with_a_tensor},
          {"race", {"buffer_race"}, race, with_a_tensor},
          {"send_race", {"buffer_race"}, race, a_send},
          {"no_wait", {"buffer_race"}, no_wait, is_call},
          {"skip", out_of_step, skip, with_a_tensor},
          {"skip_rooted", out_of_step, skip, rooted},
          {"skip_send", out_of_step, skip, a_send, nullptr, both_ends},
          {"skip_unheard", out_of_step, skip_unheard, with_a_tensor},
          {"swap", out_of_order, swap, swappable(2, false)},
          {"swap_send", out_of_order, swap, swappable(1, true), nullptr, in_both_ops},
          {"ring_of_three", out_of_order, put_off, closes_a_ring_of_three, nullptr,
           lone_links_of_the_ring},
          {"unbatch", {"mismatch"}, unbatch, a_pair},
          {"chain_in_batch", {"buffer_race"}, chain_in_batch, a_pair},
          {"read_in_batch", {"buffer_race"}, read_in_batch, a_pair},
          {"leave", {"unmatched_call"}, leave, is_call},
          {"raise", {"exception"}, raise},
          {"exit", {"rank_lost"}, exit},
          {"abort", {"rank_lost"}, abort},
          {"dawdle", {"late_rank"}, dawdle},
          {"late_key", {"late_rank"}, dawdle, sets_a_key}};
}

std::vector<Plant> faults_of_ranks() {
  constexpr Slip::Kind none = Slip::Kind::none;
  return {{"crash",
           {"rank_lost"},
           none,
           is_call,
           [](auto&, auto& at, auto call) { return Fault::crash(at.rank).during_call(call); }},
          {"hang",
           {"rank_lost"},
           none,
           is_call,
           [](auto&, auto& at, auto call) { return Fault::hang(at.rank).before_call(call); }},
          {"late_crash",
           {"rank_lost"},
           none,
           is_call,
           [](auto&, auto& at, auto) { return Fault::crash(at.rank).at(5min); },
           nullptr,
           10min},
          {"late_hang",
           {"rank_lost"},
           none,
           is_call,
           [](auto&, auto& at, auto) { return Fault::hang(at.rank).at(5min); },
           nullptr,
           10min},
          {"slow",
           {"late_rank"},
           none,
           is_call,
           [](auto&, auto& at, auto call) { return Fault::slow(at.rank, 1e9).before_call(call); }},
          {"straggler",
           {"straggler", "late_rank"},
           none,
           [](const Script& script, const Slip& at) { return script.call_of(at.rank, 20) > 15; },
           [](auto&, auto& at, auto) { return Fault::slow(at.rank, 2e5); }}};
}

std::vector<Plant> faults_of_links_and_data() {
  constexpr Slip::Kind none = Slip::Kind::none;
  const auto along_the_ring = of_kind({Kind::all_gather, Kind::shift});
  const auto with_floats =
      of_kind({Kind::all_reduce, Kind::all_gather, Kind::reduce_scatter, Kind::all_to_all});
  return {
      {"partition",
       {"network"},
       none,
       is_call,
       [](auto&, auto& at, auto call) { return Fault::partition({at.rank}).during_call(call); }},
      {"healed_partition",
       {},
       none,
       is_call,
       [](auto&, auto& at, auto call) {
         return Fault::partition({at.rank}).during_call(call).lasting(5s);
       }},
      {"healed_hang",
       {},
       none,
       is_call,
       [](auto&, auto& at, auto call) {
         return Fault::hang(at.rank).before_call(call).lasting(5s);
       }},
      {"reset",
       {"network"},
       none,
       along_the_ring,
       [](auto& script, auto& at, auto call) {
         return Fault::reset(at.rank, next_after(script, at)).before_call(call).lasting(1h);
       }},
      {"corrupt",
       {"corruption"},
       none,
       along_the_ring,
       [](auto& script, auto& at, auto call) {
         return Fault::corrupt(at.rank, next_after(script, at)).during_call(call);
       }},
      {"nan_fault", {"non_finite"}, none, with_floats, [](auto&, auto& at, auto call) {
         return Fault::nan(at.rank).during_call(call);
       }}};
}

}  // namespace

const std::vector<Plant>& plants() {
  static const std::vector<Plant> all = [] {
    std::vector<Plant> joined = bugs();
    std::ranges::move(faults_of_ranks(), std::back_inserter(joined));
    std::ranges::move(faults_of_links_and_data(), std::back_inserter(joined));
    return joined;
  }();
  return all;
}

}  // namespace ranksim::tests
