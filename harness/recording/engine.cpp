#include "core/model/event_sink.hpp"
#include "emulator/emulator.hpp"
#include "harness/recording/recording.hpp"
#include "harness/state/digest.hpp"

namespace ranksim::harness {
namespace {

using namespace std::chrono_literals;

/// Touches each part of the engine that orders or times events.
void probe(Rank& self) {
  const ProcessGroup world = self.world();
  const Tensor small = self.full({8}, self.rank() + 0.1, DType::bfloat16);
  const Tensor large = self.meta({1 << 18}, DType::float32);
  const Tensor gathered = self.zeros({8L * self.size()}, DType::bfloat16);
  self.store().add("probe", 1);
  self.compute(10us);
  world.all_reduce(small, ReduceOp::avg);
  world.all_reduce(large);
  world.all_reduce(self.zeros({1 << 14}));
  world.all_gather(gathered, small);
  world.all_to_all(gathered.clone(), gathered);
  world.split(self.rank() % 2, 0)->broadcast(small, 0);
  world.batch([&] {
    world.send(large, (self.rank() + 1) % self.size());
    world.recv(self.meta({1 << 18}, DType::float32), (self.rank() + self.size() - 1) % self.size());
  });
  self.output("small", small);
  world.barrier();
}

struct DigestSink final : detail::EventSink {
  void observe(const detail::Event& event) override { digest.add(event); }

  Digest digest;
};

std::string take_fingerprint() {
  DigestSink sink;
  Options options{.ranks = 5, .timeout = 1s, .cluster = {.ranks_per_host = 2}};
  for (const std::uint64_t seed : {std::uint64_t{0}, first_wild_seed, first_wild_seed + 1}) {
    emulator::run(options, seed, probe, sink);
    options.faults = {Fault::random(1, {Fault::Kind::link, Fault::Kind::slow}),
                      Fault::crash(3).during_call(8)};
  }
  return sink.digest.finish();
}

}  // namespace

const std::string& engine_fingerprint() {
  static const std::string fingerprint = take_fingerprint();
  return fingerprint;
}

}  // namespace ranksim::harness
