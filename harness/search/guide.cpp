#include "harness/search/guide.hpp"

#include <algorithm>
#include <ranksim/options.hpp>

#include "core/support/hash.hpp"

namespace ranksim::harness {
namespace {

using emulator::Steering;

/// So that a reversal gets four tries, and a stall three.
constexpr int target_cost_max = 4;
constexpr std::size_t untried_max = 8;

}  // namespace

void Guide::learn(std::uint64_t seed, bool has_passed, const Sightings& sightings) {
  const bool is_steered = Steering::is_in(seed);
  // What a wild seed has reached by chance, no other seed can start from. So it counts as unseen.
  if (!is_steered && seed >= first_wild_seed && !states_.empty()) {
    for (const Lead& lead : sightings.leads) {
      if (!places_.contains(lead.family))
        add(detail::hash_fields(lead.family), static_cast<int>(lead.promise) + 2, {}, lead);
    }
    return;
  }
  const std::size_t states_before = states_.size();
  states_.insert(sightings.states.begin(), sightings.states.end());
  orders_.insert(sightings.orders.begin(), sightings.orders.end());
  // To build on a failure would only find it again.
  if (is_steered && (!has_passed || states_.size() == states_before)) return;

  const Steering base = Steering::of(seed);
  const std::size_t known = targets_.size();
  for (Lead lead : sightings.leads) {
    const int cost = static_cast<int>(lead.promise);
    const auto place = places_.find(lead.family);
    // Its order may have been seen, but not together with those that this run has reversed.
    if (is_steered) lead.aim = 0;
    if (!is_steered || place == places_.end() || place->second >= known) {
      add(lead.family, cost, base, lead);
    } else if (lead.promise != Lead::Promise::stall) {
      add(detail::hash_fields(lead.family, seed), cost + 1, base, lead);
    }
  }
}

void Guide::add(std::uint64_t key, int cost, Steering steering, const Lead& lead) {
  if (lead.delay ? std::ranges::count(steering.delays, *lead.delay) > 0 : steering.reuses_ports)
    return;
  if (lead.delay) {
    // It waits for its rival, and for no other laggard, so that the run's other orders stay.
    const auto last_of_rival =
        std::find_if(steering.delays.rbegin(), steering.delays.rend(),
                     [&](const emulator::Delay& delay) { return delay.rank == lead.rival; });
    steering.delays.insert(last_of_rival.base(), *lead.delay);
  }
  steering.reuses_ports |= !lead.delay;
  steering.is_loose = false;
  if (!steering.to_seed(0)) return;
  const auto [place, is_new] = places_.try_emplace(key, targets_.size());
  if (is_new) targets_.push_back({cost});
  std::vector<Attempt>& untried = targets_[place->second].untried;
  if (untried.size() < untried_max) untried.push_back({std::move(steering), lead.aim});
}

Guide::Target* Guide::cheapest() {
  Target* best = nullptr;
  std::uint64_t ties = 0;
  for (Target& target : targets_) {
    std::erase_if(target.untried, [&](const Attempt& each) {
      return orders_.contains(each.aim) || tried_.contains(*each.steering.to_seed(0));
    });
    if (target.untried.empty() || target.cost > (best != nullptr ? best->cost : target_cost_max))
      continue;
    if (best != nullptr && target.cost < best->cost) ties = 0;
    if (random_.below(++ties) == 0) best = &target;
  }
  return best;
}

std::optional<std::uint64_t> Guide::suggest() {
  Target* const target = cheapest();
  if (target == nullptr) return std::nullopt;
  std::vector<Attempt>& untried = target->untried;
  std::swap(untried[random_.below(untried.size())], untried.back());
  Steering steering = std::move(untried.back().steering);
  untried.pop_back();
  tried_.insert(*steering.to_seed(0));
  steering.is_loose = (target->tries > 0 || !is_first_) && random_.below(2) == 0;
  ++target->tries;
  ++target->cost;
  return steering.to_seed(random_.next());
}

}  // namespace ranksim::harness
