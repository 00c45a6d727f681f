#include "tests/search/races.hpp"

#include <algorithm>

namespace ranksim::tests {
namespace {

/// Ranks finish at different times, and each adds to a total by reading and writing it.
void lost_update(Rank& self, bool is_fixed) {
  const Store store = self.store();
  store.add("samples", 0);
  self.compute(5ms * self.rank());
  if (is_fixed) {
    store.add("samples", 10);
  } else {
    store.set("samples", std::to_string(std::stoi(store.get("samples")) + 10));
    store.ping();
  }
  self.world().barrier();
  if (store.add("samples", 0) != 10L * self.size()) self.fail("samples were lost");
}

/// A barrier does not wait for a write that is still on its way to the store.
void unacknowledged_set(Rank& self, bool is_fixed) {
  self.world().barrier();
  if (self.rank() == 0) {
    self.store().set("config", "ready");
    if (is_fixed) self.store().ping();
  }
  self.compute(1ms);
  self.world().barrier();
  if (!self.store().check({"config"})) self.fail("there is no config");
}

/// Rank 0 keeps three checkpoints. It takes a reader that stalls late in the run to miss one.
void checkpoint_rotation(Rank& self, bool is_fixed) {
  const Store store = self.store();
  const auto key = [](int step) { return "checkpoint/" + std::to_string(step); };
  for (int step = 0; step < 24; ++step) {
    self.compute(10ms);
    if (self.rank() == 0) {
      store.set(key(step), "weights");
      if (step >= 20) store.delete_key(key(step - 3));
    } else {
      store.get(key(step));
    }
    if (step < 16 || is_fixed) self.world().barrier();
  }
}

/// Each rank reduces its buckets in the order in which their inputs came.
void buckets_in_ready_order(Rank& self, bool is_fixed) {
  const Store store = self.store();
  const std::array<std::string, 2> names{"embedding", "head"};
  self.world().barrier();
  for (int bucket = 0; bucket < 2; ++bucket) {
    if (self.rank() != bucket) continue;
    self.compute(4ms * bucket);
    for (int rank = 0; rank < self.size(); ++rank)
      store.queue_push("ready/" + std::to_string(rank), names.at(static_cast<std::size_t>(bucket)));
  }
  std::array<std::string, 2> order;
  for (std::string& name : order) name = store.queue_pop("ready/" + std::to_string(self.rank()));
  if (is_fixed) std::ranges::sort(order);
  for (const std::string& name : order)
    self.world().all_reduce(self.zeros({name == "head" ? 16 : 64}));
}

/// Two standbys each take over if nobody has, and the usual leader comes well before both. All
/// three must be out of their order for the two to lead at once.
void two_leaders(Rank& self, bool is_fixed) {
  const Store store = self.store();
  const std::string name = std::to_string(self.rank());
  self.world().barrier();
  self.compute(5ms * self.rank());
  bool leads = false;
  if (self.rank() == 0 || (self.rank() <= 2 && is_fixed)) {
    leads = store.compare_set("leader", "", name) == name;
  } else if (self.rank() <= 2 && !store.check({"leader"})) {
    store.set("leader", name);
    leads = true;
  }
  const Tensor standbys = self.full({1}, leads && self.rank() > 0, DType::int32);
  self.world().all_reduce(standbys);
  if (ints_of(standbys)[0] > 1) throw std::runtime_error("two standbys lead");
}

}  // namespace

const std::vector<Race>& planted_races() {
  static const std::vector<Race> races{
      {"lost_update", 4, "check_failed", lost_update},
      {"unacknowledged_set", 4, "check_failed", unacknowledged_set},
      {"checkpoint_rotation", 4, "unmatched_call", checkpoint_rotation},
      {"buckets_in_ready_order", 4, "mismatch", buckets_in_ready_order},
      {"two_leaders", 4, "exception", two_leaders}};
  return races;
}

}  // namespace ranksim::tests
