// Generated programs, first as they are and then with one bug or fault each. Each test prints its
// rates, which docs/diagnosis.md quotes; PLANTED_PROGRAMS sets how many programs each plant gets.
#include <algorithm>
#include <iostream>
#include <set>

#include "tests/planted/generator.hpp"
#include "tests/support/expectations.hpp"

namespace ranksim::tests {
namespace {

using Kind = Op::Kind;

/// One kind of bug or fault, which is planted at a rank and an op that it `fits`.
struct Plant {
  std::string name;
  std::set<std::string> findings;
  Slip::Kind slip = Slip::Kind::none;
  std::function<bool(const Script&, const Slip&)> fits = [](auto&, auto&) { return true; };
  std::function<Fault(const Script&, const Slip&, std::int64_t call)> fault = nullptr;
};

auto of_kind(std::set<Kind> kinds) {
  return [kinds = std::move(kinds)](const Script& script, const Slip& slip) {
    return kinds.contains(script.ops[slip.op].kind);
  };
}

const auto with_a_tensor =
    of_kind({Kind::all_reduce, Kind::all_gather, Kind::reduce_scatter, Kind::all_to_all});

bool is_collective(const Script& script, const Slip& slip) {
  return script.ops[slip.op].is_collective();
}

/// The next op is a collective on another group, and two more ranks can witness their order.
bool can_swap(const Script& script, const Slip& slip) {
  const Op& first = script.ops[slip.op];
  const Op& second = script.ops[slip.op + 1];
  Ints both;
  std::ranges::set_intersection(first.ranks, second.ranks, std::back_inserter(both));
  return first.is_collective() && second.is_collective() && first.group != second.group &&
         both.size() >= 3 && std::ranges::count(both, slip.rank) > 0;
}

int next_after(const Script& script, const Slip& slip) {
  const Ints& ranks = script.ops[slip.op].ranks;
  const auto next = std::ranges::upper_bound(ranks, slip.rank);
  return next == ranks.end() ? ranks.front() : *next;
}

std::vector<Plant> plants() {
  using enum Slip::Kind;
  const auto anywhere = Plant().fits;
  const auto along_the_ring = of_kind({Kind::all_gather, Kind::shift});
  return {
      {"count", {"mismatch"}, count, with_a_tensor},
      {"dtype", {"mismatch"}, dtype, with_a_tensor},
      {"op", {"mismatch"}, reduce_op, of_kind({Kind::all_reduce, Kind::reduce_scatter})},
      {"root", {"mismatch"}, root, of_kind({Kind::broadcast})},
      {"bad_root", {"usage"}, bad_root, of_kind({Kind::broadcast})},
      {"label", {"pairing"}, label, with_a_tensor},
      {"nan", {"non_finite"}, nan, with_a_tensor},
      {"race", {"buffer_race"}, race, with_a_tensor},
      {"no_wait", {"buffer_race"}, no_wait},
      // What a missing call runs into depends on the calls that come next.
      {"skip", {"mismatch", "deadlock", "unmatched_call", "pairing"}, skip, with_a_tensor},
      {"swap", {"deadlock", "group_order"}, swap, can_swap},
      {"leave", {"unmatched_call"}, leave, is_collective},
      {"raise", {"exception"}, raise},
      {"dawdle", {"late_rank"}, dawdle},
      {"crash",
       {"rank_lost"},
       none,
       anywhere,
       [](auto&, auto& at, auto call) { return Fault::crash(at.rank).during_call(call); }},
      {"hang",
       {"rank_lost"},
       none,
       anywhere,
       [](auto&, auto& at, auto call) { return Fault::hang(at.rank).before_call(call); }},
      {"slow",
       {"late_rank"},
       none,
       anywhere,
       [](auto&, auto& at, auto call) { return Fault::slow(at.rank, 1e9).before_call(call); }},
      {"partition",
       {"network"},
       none,
       anywhere,
       [](auto&, auto& at, auto call) { return Fault::partition({at.rank}).during_call(call); }},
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
      {"nan_fault", {"non_finite"}, none, with_a_tensor, [](auto&, auto& at, auto call) {
         return Fault::nan(at.rank).during_call(call);
       }}};
}

Options options_for(const Script& script, std::uint64_t seed, Random& random) {
  return {.ranks = script.ranks,
          .seed = seed,
          .timeout = 1min,
          .algorithm = static_cast<Algorithm>(random.below(3)),
          .cluster = {.ranks_per_host = 1 + static_cast<int>(random.below(6))}};
}

std::uint64_t programs_tried() {
  return static_cast<std::uint64_t>(env_integer("PLANTED_PROGRAMS", is_sanitized ? 5 : 50));
}

TEST(ValidPrograms, HaveNoFinding) {
  std::uint64_t clean = 0;
  const std::uint64_t programs = programs_tried() * plants().size();
  for (std::uint64_t seed = 0; seed < programs; ++seed) {
    Random random(seed);
    const Script script = Script::generate(random);
    const Report report =
        run(options_for(script, seed, random), [&](Rank& self) { perform(self, script, {}); });
    EXPECT_TRUE(has_no_finding(report));
    clean += report.findings.empty() ? 1 : 0;
  }
  std::cout << "rate: valid: " << clean << " of " << programs << " without a finding\n";
}

/// Somewhere that the plant fits, if the script has such a place.
std::optional<Slip> place(const Plant& plant, const Script& script, Random& random) {
  for (int tries = 0; tries < 200; ++tries) {
    const std::size_t op = random.below(script.ops.size() - 1);
    const Ints& ranks = script.ops[op].ranks;
    const Slip slip{plant.slip, ranks[random.below(ranks.size())], op};
    if (plant.fits(script, slip)) return slip;
  }
  return std::nullopt;
}

class PlantedBug : public ::testing::TestWithParam<std::size_t> {};

INSTANTIATE_TEST_SUITE_P(, PlantedBug, ::testing::Range(std::size_t{0}, plants().size()),
                         [](const auto& test) { return plants()[test.param].name; });

TEST_P(PlantedBug, GetsItsKindAndCulprit) {
  const Plant plant = plants()[GetParam()];
  int planted = 0;
  int kinds_right = 0;
  int culprits_named = 0;
  int culprits_exact = 0;
  // Each plant has its own share of the programs that were seen to be valid.
  for (std::uint64_t seed = GetParam(); seed < programs_tried() * plants().size();
       seed += plants().size()) {
    Random random(seed);
    const Script script = Script::generate(random);
    Options options = options_for(script, seed, random);
    const std::optional<Slip> slip = place(plant, script, random);
    if (!slip) continue;
    Ints culprits{slip->rank};
    if (plant.fault) {
      options.faults = {plant.fault(script, *slip, script.call_of(slip->rank, slip->op))};
      culprits = options.faults[0].terms().ranks;
      std::ranges::sort(culprits);
    }
    const Report report = run(options, [&](Rank& self) { perform(self, script, *slip); });
    const Finding first = report.findings.empty() ? Finding() : report.findings[0];
    const bool is_right = plant.findings.contains(first.kind);
    const bool is_named = std::ranges::includes(first.culprits, culprits);
    EXPECT_TRUE(is_right && is_named) << "at rank " << slip->rank << ", op " << slip->op << ":\n"
                                      << report.to_text();

    ++planted;
    kinds_right += is_right ? 1 : 0;
    culprits_named += is_right && is_named ? 1 : 0;
    culprits_exact += is_right && first.culprits == culprits ? 1 : 0;
  }
  EXPECT_GT(planted, 0);
  // A send and its receive tie, so both are named.
  const bool may_tie = plant.slip == Slip::Kind::skip || plant.slip == Slip::Kind::leave;
  EXPECT_GE(culprits_exact, may_tie ? planted * 3 / 5 : planted);
  std::cout << "rate: " << plant.name << ": " << planted << " planted, " << kinds_right
            << " of the right kind, " << culprits_named << " with the culprit named, "
            << culprits_exact << " with no other\n";
}

}  // namespace
}  // namespace ranksim::tests
