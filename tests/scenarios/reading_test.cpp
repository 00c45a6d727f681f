#include <ranksim/run.hpp>
#include <ranksim/scenario.hpp>
#include <sstream>

#include "tests/support/expectations.hpp"

namespace ranksim::tests {
namespace {

Options options_in(const std::string& settings) {
  return parse_scenario("ranks: 4\n" + settings, "test.yaml").options;
}

std::string digest_of(const std::string& text) {
  const Scenario scenario = parse_scenario(text, "test.yaml");
  return run(scenario.options, scenario.program).digest;
}

void expect_errors(const std::string& preamble,
                   const std::vector<std::pair<std::string, std::string>>& cases) {
  for (const auto& each : cases) {
    EXPECT_ERROR(parse_scenario(preamble + each.first, "test.yaml"), ScenarioError,
                 "test.yaml:" + each.second);
  }
}

TEST(Reading, EverySettingReachesTheOptions) {
  const Options options = options_in(R"(
seed: 18446744073709551615
timeout: none
algorithm: Tree
numerics: hccl
store: rank0
strict: true
stack_size: 1MiB
limits: {time: 2h, events: 1e6, memory: 2 GB}
expect: {finding: deadlock, culprits: [0, 2-3]}
cluster:
  ranks_per_host: 2
  intra_host: {latency: 1.5us, bandwidth: 50 GB/s}
  inter_host: {bandwidth: 100Gbps}
  jitter: 25%
  backlog: 64
  overflow: refuse
  start_skew: 0s
  socket_buffer: 64KiB
)");
  EXPECT_EQ(options.seed, UINT64_MAX);
  EXPECT_EQ(options.timeout, no_timeout);
  EXPECT_EQ(options.algorithm, Algorithm::tree);
  EXPECT_EQ(options.numerics, Numerics::hccl);
  EXPECT_EQ(options.store, StoreHost::rank0);
  EXPECT_TRUE(options.strict);
  EXPECT_EQ(options.stack_size, 1048576);
  EXPECT_EQ(options.limits.time, 2h);
  EXPECT_EQ(options.limits.events, 1'000'000);
  EXPECT_EQ(options.limits.memory, 2'000'000'000);
  EXPECT_EQ(options.expect.value_or(Expectation{}).culprits, (Ints{0, 2, 3}));
  const Cluster& cluster = options.cluster;
  EXPECT_EQ(cluster.ranks_per_host, 2);
  EXPECT_EQ(cluster.intra_host.latency, 1500ns);
  EXPECT_EQ(cluster.intra_host.bandwidth, 50e9);
  EXPECT_EQ(cluster.inter_host.latency, Cluster{}.inter_host.latency);
  EXPECT_EQ(cluster.inter_host.bandwidth, 12.5e9);
  EXPECT_EQ(cluster.jitter.share, 0.25);
  EXPECT_EQ(cluster.backlog, 64);
  EXPECT_EQ(cluster.overflow, BacklogOverflow::refuse);
  EXPECT_EQ(cluster.start_skew, 0s);
  EXPECT_EQ(cluster.socket_buffer, 65536);
  EXPECT_EQ(options_in("cluster: {jitter: 5us}").cluster.jitter.time, 5us);
}

TEST(Reading, NumbersAreDecimalAndMayHaveSeparators) {
  for (const char* const spelling :
       {"16384", "16_384", "16,384", "'016384'", "016384", "1.6384e4", "+16384"}) {
    EXPECT_EQ(options_in(std::string("seed: ") + spelling).seed, 16384) << spelling;
  }
}

TEST(Reading, OtherSpellingsOfOneScenarioGiveOneRun) {
  const std::string clean = digest_of(
      "ranks: 2\nsteps:\n- tensor: {name: a, dtype: bfloat16, shape: [4]}\n"
      "- tensor: {name: b, dtype: bfloat16, shape: [4]}\n- all_reduce: {tensor: b, op: avg}\n");
  const std::string merged =
      "ranks: 2\r\nsteps: # note\r\n- tensor: &base {name: a, dtype: torch.BFloat16, shape: 4}\r\n"
      "- tensor: {<<: *base, name: b}\r\n- all_reduce: {tensor: b, op: Mean}\r\n";
  std::string utf16 = "\xFF\xFE";
  for (const char letter : merged) utf16 += {letter, '\0'};

  EXPECT_EQ(digest_of("\xEF\xBB\xBF" + merged), clean);
  EXPECT_EQ(digest_of(utf16), clean);
  EXPECT_EQ(
      digest_of(R"({"ranks": 2, "steps": [{"tensor": {"name": "a", "dtype": "bf16", "shape": [4]}},
    {"tensor": {"name": "b", "dtype": "bf16", "shape": [4]}}, {"all_reduce": {"tensor": "b", "op": "avg"}}]})"),
      clean);
}

TEST(Reading, AnOverrideOfTheRanksIsWhatTheFileIsCheckedAgainst) {
  const std::string text = "ranks: 8\ngroups: {last: 7}";
  EXPECT_EQ(parse_scenario(text, "test.yaml", {.ranks = 9}).options.ranks, 9);
  EXPECT_EQ(parse_scenario("seed: 1", "test.yaml", {.ranks = 9}).options.ranks, 9);
  EXPECT_ERROR(parse_scenario(text, "test.yaml", {.ranks = 4}), ScenarioError,
               "test.yaml:2: last: expected ranks from 0 to 3, got '7'");
}

TEST(ReadingErrors, OfTheDocumentGiveTheLineAndCause) {
  std::ostringstream bomb;
  bomb << "a0: &a0 [1, 1, 1, 1]\n";
  for (int level = 1; level < 30; ++level) {
    bomb << "a" << level << ": &a" << level << " [*a" << level - 1 << ", *a" << level - 1 << "]\n";
  }
  expect_errors(
      "", {{"", "1: the file is empty"},
           {"seed: 1", "1: a scenario needs the key 'ranks'"},
           {"ranks: 2\nranks: 3", "2: the key 'ranks' is there twice; the first is on line 1"},
           {"ranks: 2\n---\nranks: 3", "2: expected one scenario in a file"},
           {"ranks: 2\nsteps: [barrier", "2: this is not valid YAML"},
           {"ranks: 2\nsteps: &loop [*loop]", "2: an alias cannot be inside its own anchor"},
           {"ranks: !!python/object 2", "1: scenarios have no tags"},
           {"ranks: " + std::string(100, '['), "1: nested deeper than the limit of 64"},
           {",", "1: expected one scenario in a file"},
           {bomb.str(), "20: more than the limit of 4000000 values"}});
}

TEST(ReadingErrors, OfWhatYamlCppLetsThroughGiveTheLineAndCause) {
  using namespace std::string_literals;
  expect_errors(
      "ranks: 2\n",
      {{"description: \"open\nseed: 1\n", "2: the quote that opens on this line is never closed"},
       {"description: 'open", "2: the quote that opens on this line is never closed"},
       {"...\nseed: 1", "3: expected one scenario in a file"},
       {"cluster: &self {<<: *self}", "2: an alias cannot be inside its own anchor"},
       {"cluster: {<<: 3}", "2: '<<': expected a map to merge, got '3'"},
       {"cluster:\n \tjitter: 5%", "3: the line is indented with a tab; use spaces"},
       {"\0seed: 1"s, "2: expected text, got the control character 0x00"},
       {"\x04seed: 1", "2: expected text, got the control character 0x04"}});
  expect_errors("", {{"```yaml\nranks: 2\n```", "1: this is not valid YAML: unknown token; remove"},
                     {"seed:\u00a01\nranks: 2",
                      "2: this is not valid YAML: illegal map value; line 1 has a no-break"},
                     {"\xFF\xFEr\0\n\0\0\xD8x\0"s, "2: the file begins as UTF-16, but is not"}});
}

TEST(ReadingErrors, OfAmbiguousValuesGiveTheNearestSpelling) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"timeout: 30", "did you mean '30s'?"},
      {"timeout: 5 millis", "did you mean '5ms'?"},
      {"stack_size: 64 kilobytes", "did you mean '64KiB' or '64KB'?"},
      {"cluster: {inter_host: {bandwidth: 50 gb/s}}", "did you mean '50GB/s' or '50Gbps'?"},
      {"timeout: non", "did you mean 'none'?"},
      {"checks: {ad: [precision]}", "did you mean 'add'?"},
      {"faults: [{at: 1s, crsh: {rank: 1}}]", "did you mean 'crash'?"},
      {"steps: [barrier: {group: wrld}]", "did you mean 'world'?"},
      {"steps: [tensor: {name: a, shape: rank}]", "did you mean 'ranks'?"},
      {"steps: [tensor: {name: a, shape: 1, fill: randon}]", "did you mean 'random'?"},
      {"seed: 1024,768", "got '1024,768'"},
      {"cluster: {jitter: 5%\nseed: 1", "inside the bracket that opens on line 2"},
      {"format: ranksim recording", "did you mean 'replay'?"},
      {"Seed: 1", "did you mean 'seed'?"},
      {"steps: [tensor: {name: a, shape: [1,024]}]", "did you mean '1_024'?"},
      {"steps: [tensor: {name: a, shape: 16,384}]", "did you mean '16_384'?"},
      {"groups:\n  some: 1,024", "may be one rank or several; write 1024, or a space"}};
  for (const auto& each : cases)
    EXPECT_ERROR(parse_scenario("ranks: 2000\n" + each.first, "a"), ScenarioError, each.second);
}

TEST(ReadingErrors, OfNumbersThatDoNotFitGiveTheRange) {
  expect_errors(
      "ranks: 200\nsteps:\n- tensor: {name: t, shape: 1, dtype: int8}\n- ",
      {{"fill: {tensor: t, value: -129}",
        "4: value: int8 cannot hold -129; it has the whole numbers from -128 to 127"},
       {"fill: {tensor: t, value: rank}", "4: value: int8 cannot hold the rank 199"},
       {"{fill: {tensor: t, value: rank}, only: 128}", "4: value: int8 cannot hold the rank 128"},
       {"check: {tensor: t, equals: 300}", "4: equals: int8 cannot hold 300"},
       {"tensor: {name: u, dtype: int32, values: [1.5]}", "4: values: int32 cannot hold 1.5"},
       {"tensor: {name: u, dtype: bool, values: [2]}", "4: values: bool cannot hold 2"},
       {"tensor: {name: u, dtype: int64, values: [-9223372036854775809]}",
        "4: values: int64 cannot hold -9223372036854775809"},
       {"broadcast: {tensor: t, root: 200}", "4: root: expected a whole number from 0 to 199"},
       {"send: {tensor: t, to: -1}", "4: to: expected a whole number from 0 to 199"}});
}

TEST(ReadingErrors, OfWhatWouldHaveNoEffectGiveTheLineAndCause) {
  const std::string nobody = ": no rank would take this step";
  expect_errors(
      "ranks: 4\ngroups: {left: 0-1, right: 2-3}\nsteps:\n- tensor: {name: x, shape: 1}\n- ",
      {{"{barrier: {}, only: []}", "5: only" + nobody},
       {"{only: [0, 2], steps: [{barrier: {}, only: [1, 3]}]}", "5: only" + nobody},
       {"{only: 3, steps: [barrier: {group: left}]}", "5: group" + nobody},
       {"{group: left, batch: [barrier: {group: right}]}", "5: group" + nobody},
       {"barrier: {async: false}", "5: async: expected a name for 'wait' to take"},
       {"wait: []", "5: wait: the list is empty"},
       {"store_wait: {key: []}", "5: key: the list is empty"},
       {"mean_var: {tensor: x, sync: false, timeout: 1s}", "5: timeout: with 'sync: false'"},
       {"check: {tensor: x, replicated: true}\nchecks: [-divergence]", "5: replicated: nothing"},
       {"barrier\nchecks: [-overflow]\nexpect: {finding: overflow}", "7: expect: no run can find"},
       {"barrier\nchecks: [precision, precision]", "6: checks: 'precision' is there twice"}});
}

TEST(ReadingErrors, OfSettingsGiveTheLineAndCause) {
  expect_errors(
      "ranks: 4\n",
      {{"timeuot: 5s", "2: a scenario has no key 'timeuot'; did you mean 'timeout'?"},
       {"steps:\n\t- barrier", "3: this is not valid YAML"},
       {"restarts: -1", "2: restarts: expected"},
       {"timeout: 30", "2: timeout: expected a duration with a unit"},
       {"timeout:\n\nseed: 1",
        "2: timeout: expected a duration with a unit, such as 5ms (ns, us, ms, s, min, h or d), "
        "got nothing"},
       {"seed: 1,5", "2: seed: expected a whole number"},
       {"algorithm: rnig",
        "2: algorithm: expected auto, ring or tree, got 'rnig'; did you mean 'ring'?"},
       {"cluster: {inter_host: {bandwidth: 50 gb/s}}",
        "2: bandwidth: expected a bandwidth above zero"},
       {"cluster: {jitter: 5}", "2: jitter: expected a share of the latency"},
       {"groups: {left: [0, 0-1]}", "2: left: rank 0 is there twice"},
       {"expect: {finding: deadlock, culprits: [4]}", "2: culprits: expected ranks from 0 to 3"},
       {"steps: []\nworkload: x", "3: a scenario takes 'steps' or 'workload', not both"}});
}

TEST(ReadingErrors, OfStepsGiveTheLineAndCause) {
  expect_errors(
      "ranks: 4\nsteps:\n- tensor: {name: grad, shape: [2]}\n- ",
      {{"allreduce: {tensor: grad}", "4: there is no step 'allreduce'; did you mean 'all_reduce'?"},
       {"all_reduce: {tensor: gard}",
        "4: tensor: there is no tensor 'gard' by this line; did you mean 'grad'?"},
       {"all_reduce: {tensor: grad, root: 1}", "4: all_reduce has no key 'root'"},
       {"all_reduce: {tensor: grad, op: bxor}", "4: op: NCCL has no bitwise ops"},
       {"all_reduce: {tensor: grad, op: premul_sum}", "4: all_reduce needs the key 'factor'"},
       {"all_reduce: {tensor: grad, factor: 2}", "4: factor: only 'op: premul_sum' takes one"},
       {"all_reduce", "4: all_reduce needs the key 'tensor'"},
       {"compute: 1s\n  barrier:", "4: 'compute' cannot stand beside 'barrier'"},
       {"barrier: {group: left}", "4: group: there is no group 'left'"},
       {"{barrier: {}, only: 4}", "4: only: expected ranks from 0 to 3, got '4'"},
       {"repeat: 3", "4: repeat needs 'steps' beside it"},
       {"wait: h", "4: wait: there is no async handle 'h'"},
       {"batch: [compute: 1s]", "4: a batch holds calls such as send and recv, not 'compute'"},
       {"check: {tensor: grad}", "4: check needs 'equals' or 'replicated: true'"},
       {"tensor: {name: t, shape: [2], values: [1]}",
        "4: values: expected 2 numbers, as the shape has, got 1"},
       {"tensor: {name: t, shape: [1], dtype: int8, fill: 128}", "4: fill: int8 cannot hold 128"},
       {"tensor: {name: t, shape: [1], dtype: flaot32}",
        "4: dtype: there is no 'flaot32'; did you mean 'float32'?"},
       {"tensor: {name: t, shape: [1], meta: true, fill: 1}",
        "4: tensor takes 'meta' or 'fill', not both"},
       {"tensor: {name: t, shape: [4e9, 4e9]}", "4: tensor: expected a size below 2^63 bytes"}});
}

TEST(Reading, ARepeatMayFollowItsSteps) {
  EXPECT_EQ(digest_of("ranks: 2\nsteps: [{steps: [barrier], repeat: 3}]"),
            digest_of("ranks: 2\nsteps: [{repeat: 3, steps: [barrier]}]"));
}

}  // namespace
}  // namespace ranksim::tests
