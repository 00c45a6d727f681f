#include <nlohmann/json.hpp>
#include <ranksim/scenario.hpp>
#include <ranksim/version.hpp>

#include "harness/replay/call_recorder.hpp"
#include "harness/replay/replayer.hpp"
#include "tests/fuzz/target.hpp"
#include "tests/support/expectations.hpp"
#include "tests/support/recordings.hpp"

// An input is a recording. It is read as it is, and then with a checksum that matches.
namespace ranksim::fuzz {
namespace {

using harness::Recording;

const std::string recording_name = "input.ranksim";

std::optional<Recording> try_to_load(std::string text) {
  try {
    return Recording::parse(std::move(text), recording_name);
  } catch (const UsageError& error) {
    require(std::string_view(error.what()).starts_with(recording_name + ": "),
            "a refusal names the file", error.what());
    return std::nullopt;
  }
}

/// Each file that the report names gets a text, or printing would open whatever path that is.
template <class AnyReport>
void require_printable(const AnyReport& report, const Recording& recording) {
  TextOptions options;
  for (const Report* const each : {static_cast<const Report*>(&report), &recording.report}) {
    for (const Finding& finding : each->findings) {
      for (const FindingSite& site : finding.sites)
        options.sources[site.file] = recording.provenance.text;
    }
  }
  require(!report.to_text(options).empty() && nlohmann::json::accept(report.to_json()),
          "a report can be printed");
}

/// Never with the recording's own program, and never in another process.
void replay_confined(Recording recording) {
  if (!confine(recording.options)) return;
  recording.fatal_patience.reset();
  // One of another engine would be tried on many seeds, each in a process.
  recording.engine = harness::engine_fingerprint();
  recording.release = version();
  try {
    const Replay replay = harness::replay_recording(recording, tests::summing(2), {}).replay;
    require(replay.backend == Backend::emulator, "a replay stays in the emulator");
    require_printable(replay, recording);
  } catch (const UsageError& error) {
    require(recording.transcript != nullptr, "options that load can be run", error.what());
  }
}

void test_recording(std::string_view input) {
  std::optional<Recording> recording = try_to_load(std::string(input));
  if (!recording) recording = try_to_load(tests::with_right_checksum(input));
  if (!recording) return;
  require(recording->transcript ||
              recording->options.backend.value_or(Backend::emulator) == Backend::emulator,
          "only a transcript stands for a real backend");
  const std::string saved = recording->to_text();
  require(Recording::parse(saved, recording_name).to_text() == saved,
          "a recording that loads is saved and loaded to the same", saved);
  require_printable(recording->report, *recording);
  replay_confined(std::move(*recording));
}

/// Takes most kinds of step.
void assorted_steps(Rank& self) {
  const ProcessGroup world = self.world();
  const Tensor values = self.full({2}, 1).set_label("values");
  const auto scope = self.scope("step");
  world.split(0, -self.rank())->broadcast(values, 0);
  world.all_to_all_async(values.clone(), values).wait();
  world.batch([&] {
    world.send(values, 1 - self.rank());
    world.recv(self.zeros({2}), 1 - self.rank());
  });
  self.expect_replicated(world, values);
  static_cast<void>(DistributedSampler(5).indices());
  if (self.rank() == 1) self.fail("a check");
  world.abort();
  world.barrier();
}

void survive_a_crash(Rank& self) {
  try {
    self.world().barrier();
  } catch (const CommError&) {
    self.regroup().barrier();
  }
}

/// The emulator stands in for the real backend, so that the seeds are the same each time.
std::string record_as_real(Options options, const detail::Program& program) {
  harness::CallRecorder call_recorder(options);
  const harness::Outcome outcome = harness::carry_out(options, program, {{&call_recorder}});
  options.backend = Backend::tcp;
  Recording recording = Recording::of(options, {}, outcome);
  recording.transcript = std::make_shared<const harness::Json>(call_recorder.to_json());
  return recording.to_text();
}

std::vector<std::string> recording_seeds() {
  using namespace std::chrono_literals;
  std::vector<std::string> seeds = project_files("tests/replay/v1", ".ranksim");
  for (const Fault& fault :
       {Fault::link(0, 1, {1ms, 1e6, 0.25}).at(1us).lasting(1s), Fault::slow(1, 1.5),
        Fault::partition({1}, true).at_event(20).lasting(1ms), Fault::host_down(1).before_call(2),
        Fault::corrupt(0, 1), Fault::random(2, {Fault::Kind::crash, Fault::Kind::nan})}) {
    const Options options{.cluster = {.ranks_per_host = 1}, .faults = {fault}};
    seeds.push_back(
        Recording::of(options, {}, harness::carry_out(options, tests::summing(2))).to_text());
  }
  const Fault crash = Fault::crash(1).during_call(1);
  seeds.push_back(record_as_real({}, assorted_steps));
  seeds.push_back(record_as_real({.faults = {crash}}, survive_a_crash));
  seeds.push_back(record_as_real({.restarts = 1, .faults = {crash}}, tests::summing(1)));
  seeds.push_back(record_as_real({.faults = {Fault::hang(0).before_call(1)}}, tests::summing(1)));
  return seeds;
}

}  // namespace

Target recording_target() { return {"recording", test_recording, recording_seeds, true}; }

}  // namespace ranksim::fuzz
