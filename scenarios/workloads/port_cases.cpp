#include "scenarios/workloads/built_in.hpp"

namespace ranksim::scenarios {
namespace {

using namespace std::chrono_literals;

/// Stands for the job's own arguments, which tell its ranks where its store will be.
Store arguments_of_job(Rank& self) {
  return self.store().with_prefix("job" + std::to_string(self.rank() / 2));
}

void host_job(Rank& self, bool keeps_its_port) {
  std::optional<StoreServer> server;
  if (keeps_its_port) server.emplace();
  const Address address = server ? server->address() : self.net().listen().address();
  arguments_of_job(self).set("master", address.to_string());
  self.compute(1s);
  if (!server) server.emplace(StoreServerOptions{.port = address.port});
  StoreClient(address).get("done");
  self.compute(1s);
}

void join_job(Rank& self) {
  const Address address = Address::parse(arguments_of_job(self).get("master"));
  self.compute(2s);
  StoreClient(address).set("done", "");
}

}  // namespace

Program connection_storm(WorkloadParameters& parameters) {
  return [fixed = parameters.flag("fixed", false)](Rank& self) {
    if (self.rank() != 0) {
      const Address master = Address::parse(self.store().get("master"));
      self.compute(1ms);
      Socket socket = self.net().connect(master);
      recv_value<int>(socket);
      return;
    }
    const Listener listener = self.net().listen(0, fixed ? 1024 : 64);
    self.store().set("master", listener.address().to_string());
    for (int peers = 1; peers < self.size(); ++peers) {
      Socket socket = listener.accept();
      send_value(socket, peers);
      self.compute(1ms);
    }
  };
}

// Each two ranks are a job, and all are on one host.
Program port_probe_race(WorkloadParameters& parameters) {
  return [fixed = parameters.flag("fixed", false)](Rank& self) {
    self.compute(1ms);
    if (self.rank() % 2 == 0) {
      host_job(self, fixed);
    } else {
      join_job(self);
    }
  };
}

}  // namespace ranksim::scenarios
