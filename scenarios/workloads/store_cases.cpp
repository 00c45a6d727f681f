#include "scenarios/workloads/built_in.hpp"

namespace ranksim::scenarios {
namespace {

using namespace std::chrono_literals;

void poll_until_all_have_come(Rank& self, const std::string& key) {
  self.store().add(key, 1);
  while (self.store().add(key, 0) != self.size()) self.compute(10ms);
}

}  // namespace

Program stale_address(WorkloadParameters& parameters) {
  return [fixed = parameters.flag("fixed", false)](Rank& self) {
    const std::string key = fixed ? "id/" + std::to_string(self.attempt()) : "id";
    if (self.rank() == 0) {
      if (self.attempt() > 0) self.compute(1s);
      const Listener listener = self.net().listen();
      self.store().set(key, listener.address().to_string());
      for (int peer = 1; peer < self.size(); ++peer) listener.accept();
    } else {
      self.net().connect(Address::parse(self.store().get(key)));
    }
    self.compute(10s);
    self.world().barrier();
  };
}

Program store_barrier_reused(WorkloadParameters& parameters) {
  const bool fixed = parameters.flag("fixed", false);
  return [fixed, at_least = parameters.flag("at_least", false)](Rank& self) {
    for (int generation = 0; generation < 2; ++generation) {
      const std::string key = "barrier/" + std::to_string(fixed ? generation : 0);
      if (at_least) {
        self.store().barrier(key, self.size());
      } else {
        poll_until_all_have_come(self, key);
      }
      self.compute(100ms * (self.rank() + 1));
    }
  };
}

}  // namespace ranksim::scenarios
