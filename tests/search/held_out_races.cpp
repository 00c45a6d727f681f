#include "tests/search/races.hpp"

namespace ranksim::tests {
namespace {

using namespace std::chrono_literals;

/// The manifest is announced before its last part has been written.
void early_manifest(Rank& self, bool is_fixed) {
  const Store store = self.store();
  train_a_little(self, 4);
  if (self.rank() == 0) {
    if (is_fixed) store.set("optimizer", "state");
    store.set("manifest", "optimizer");
    store.ping();
    if (!is_fixed) store.set("optimizer", "state");
  } else if (self.rank() == self.size() - 1) {
    const std::string part = store.get("manifest");
    self.compute(3ms);
    if (!store.check({part})) self.fail("a part is missing");
  }
  train_a_little(self, 1);
}

/// Each worker looks whether there is work left, and then takes it.
void last_item_taken_twice(Rank& self, bool is_fixed) {
  const Store store = self.store();
  if (self.rank() == 0) {
    for (int item = 0; item < 3; ++item) store.queue_push("files", "shard");
    store.ping();
  }
  train_a_little(self, 3);
  self.compute(3ms * self.rank());
  if (is_fixed ? store.add("taken", 1) <= 3 : store.queue_len("files") > 0)
    store.queue_pop("files", false);
  self.world().barrier();
}

/// Rank 0 opens its port a few milliseconds before rank 1 dials it.
void dial_before_listen(Rank& self, bool is_fixed) {
  constexpr int port = 6000;
  train_a_little(self, 5);
  if (self.rank() == 0) {
    self.compute(1ms);
    const Listener listener = self.net().listen(port);
    if (is_fixed) self.store().set("listening", "");
    listener.accept();
  } else if (self.rank() == 1) {
    self.compute(5ms);
    if (is_fixed) self.store().wait({"listening"});
    self.net().connect({"host0", port});
  }
}

/// The last step takes a receive to be over after a pause. No key or port has a part in it.
void pause_for_a_wait(Rank& self, bool is_fixed) {
  const ProcessGroup world = self.world();
  train_a_little(self, 8);
  const Tensor metrics = self.zeros({4});
  if (self.rank() == 2) {
    self.compute(1ms);
    world.send(metrics, 0);
  } else if (self.rank() == 0) {
    const Work receive = world.recv_async(metrics, 2);
    self.compute(20ms);
    if (!is_fixed && !receive.done()) self.fail("the metrics have not come");
    receive.wait();
  }
}

/// A lock is taken by a look and a write, once, late in the run. Only two of the ranks want it.
void lock_without_a_swap(Rank& self, bool is_fixed) {
  const Store store = self.store();
  const std::string name = std::to_string(self.rank());
  train_a_little(self, 12);
  bool holds = false;
  if (self.rank() == 3 || self.rank() == 9) {
    self.compute(1ms * self.rank());
    if (is_fixed) {
      holds = store.compare_set("lock", "", name) == name;
    } else if (!store.check({"lock"})) {
      store.set("lock", name);
      holds = store.get("lock") == name;
    }
  }
  self.world().barrier();
  if (holds && store.add("holders", 1) > 1) self.fail("two ranks hold the lock");
}

/// A reset of the counter, which nothing waits for, can come after the next epoch's first count.
void late_reset(Rank& self, bool is_fixed) {
  const Store store = self.store();
  for (int epoch = 0; epoch < 2; ++epoch) {
    if (self.rank() == 0) store.set("batches", "0");
    if (self.rank() == 0 && is_fixed) store.ping();
    self.compute(1ms);
    self.world().barrier();
    store.add("batches", 1);
    self.world().barrier();
    if (store.add("batches", 0) != self.size()) self.fail("a batch was not counted");
    train_a_little(self, 3);
  }
}

/// A cache is filled from the source, which is later changed, and the cache dropped. A filler that
/// stalls between its read and its write leaves an old value there for good.
void stale_cache(Rank& self, bool is_fixed) {
  const Store store = self.store();
  if (self.rank() == 0) store.set("source", "old");
  train_a_little(self, 6);
  if (self.rank() == 5) {
    store.set("cache", store.get("source"));
    store.ping();
  }
  if (is_fixed) self.world().barrier();
  if (self.rank() == 0) {
    self.compute(10ms);
    store.set("source", "new");
    store.delete_key("cache");
  }
  self.world().barrier();
  if (store.check({"cache"}) && store.get("cache") == "old") self.fail("the cache is stale");
}

}  // namespace

const std::vector<Race>& held_out_races() {
  static const std::vector<Race> races{
      {"early_manifest", 8, "check_failed", early_manifest},
      {"last_item_taken_twice", 6, "exception", last_item_taken_twice},
      {"dial_before_listen", 8, "network", dial_before_listen},
      {"pause_for_a_wait", 8, "check_failed", pause_for_a_wait},
      {"lock_without_a_swap", 12, "check_failed", lock_without_a_swap},
      {"late_reset", 8, "check_failed", late_reset},
      {"stale_cache", 8, "check_failed", stale_cache}};
  return races;
}

}  // namespace ranksim::tests
