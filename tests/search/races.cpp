#include "tests/search/races.hpp"

#include <algorithm>
#include <array>

namespace ranksim::tests {
namespace {

using namespace std::chrono_literals;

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
  if (standbys.to_vector<int>()[0] > 1) throw std::runtime_error("two standbys lead");
}

/// A monitor reads two keys well before the trainer moves both on. It takes a late monitor and a
/// trainer that stalls between its two writes to see one without the other.
void torn_snapshot(Rank& self, bool is_fixed) {
  const Store store = self.store();
  if (self.rank() == 0) {
    store.multi_set({"epoch", "weights"}, {"1", "1"});
    store.ping();
  }
  train_a_little(self, 2);
  if (self.rank() == 0) {
    self.compute(8ms);
    store.set(is_fixed ? "weights" : "epoch", "2");
    store.ping();
    store.set(is_fixed ? "epoch" : "weights", "2");
  } else if (self.rank() == 1) {
    const std::string epoch = store.get("epoch");
    if (store.get("weights") < epoch) self.fail("the weights are older than their epoch");
  }
  self.world().barrier();
}

/// Three ranks report in turn. Only the full reverse of their order, which takes two of them being
/// late, trips the reader.
void reports_in_reverse(Rank& self, bool is_fixed) {
  const Store store = self.store();
  train_a_little(self, 3);
  if (self.rank() < 3) {
    self.compute(4ms * self.rank());
    store.append("reports", std::to_string(self.rank()));
    store.ping();
  }
  self.world().barrier();
  if (self.rank() == 0 && !is_fixed && store.get("reports") == "210") self.fail("out of order");
}

}  // namespace

void train_a_little(Rank& self, int steps) {
  const Store store = self.store();
  for (int step = 0; step < steps; ++step) {
    self.compute(2ms);
    self.world().all_reduce(self.zeros({16}));
    store.set("heartbeat/" + std::to_string(self.rank()), std::to_string(step));
    store.add("steps", 1);
  }
}

const std::vector<Race>& planted_races() {
  static const std::vector<Race> races{
      {"lost_update", 4, "check_failed", lost_update},
      {"unacknowledged_set", 4, "check_failed", unacknowledged_set},
      {"checkpoint_rotation", 4, "unmatched_call", checkpoint_rotation},
      {"buckets_in_ready_order", 4, "mismatch", buckets_in_ready_order},
      {"two_leaders", 4, "exception", two_leaders},
      {"torn_snapshot", 4, "check_failed", torn_snapshot},
      {"reports_in_reverse", 8, "check_failed", reports_in_reverse}};
  return races;
}

}  // namespace ranksim::tests
