#include <cmath>
#include <limits>

#include "tests/support/expectations.hpp"
#include "tests/support/vectors.hpp"

namespace ranksim::tests {
namespace {

using nlohmann::json;

TEST(JsonReport, HasTheDocumentedFields) {
  const Report report = run({.ranks = 2, .seed = 5}, [](Rank& self) {
    if (self.rank() == 1) self.fail("no", {"train.py", 8});
  });
  const json parsed = json::parse(report.to_json());

  EXPECT_EQ(parsed,
            (json{{"passed", false},
                  {"as_expected", false},
                  {"backend", "emulator"},
                  {"ranks", 2},
                  {"seed", 5},
                  {"seed_text", "5"},
                  {"digest", report.digest},
                  {"virtual_time_ns", report.virtual_time.count()},
                  {"events", report.events},
                  {"faults", json::array()},
                  {"restarts", json::array()},
                  {"gpu_peak_bytes", json::array()},
                  {"unchecked", json::array()},
                  {"plans", json::array()},
                  {"outputs", json::array()},
                  {"findings",
                   json::parse(R"([{"kind": "check_failed", "severity": "error", "culprits": [1],
                            "message": "rank 1: no",
                            "sites": [{"rank": 1, "file": "train.py", "line": 8, "note": ""}],
                            "victims": [], "faults": [], "help": "", "event": 7, "waits": []}])")}}));
  EXPECT_EQ(report.digest.size(), 16);
}

TEST(JsonReport, KeepsEveryValueExact) {
  constexpr float infinity = std::numeric_limits<float>::infinity();
  const Report report = run({.ranks = 1}, [&](Rank& self) {
    self.output("floats", self.tensor({3.5F, NAN, -infinity, 0.1F}, {2, 2}).to(DType::bfloat16));
    self.output("integer", self.full({}, UINT64_MAX, DType::uint64));
    self.output("flags", self.tensor({true, false}, {2}));
  });
  EXPECT_EQ(json::parse(report.to_json())["outputs"], json::parse(R"([
    {"rank": 0, "name": "floats", "dtype": "bfloat16", "shape": [2, 2], "values": [3.5, "nan", "-inf", 0.10009765625]},
    {"rank": 0, "name": "integer", "dtype": "uint64", "shape": [], "values": [18446744073709551615]},
    {"rank": 0, "name": "flags", "dtype": "bool", "shape": [2], "values": [true, false]}])"));
}

TEST(Report, AnOutputIsTheTensorAsItWasThen) {
  const Report report = run({}, [](Rank& self) {
    const Tensor tensor = self.full({1}, self.rank());
    self.output("value", tensor);
    tensor.fill(9);
  });
  EXPECT_EQ(report.output(1, "value").to_vector<int>(), Ints{1});
  EXPECT_ERROR(report.output(1, "other"), UsageError, "rank 1 made no output named 'other'");
}

TEST(Report, UsersTextStaysText) {
  const std::string hostile = "{} \"\x1b[2J\xff\npassed: forged";
  const Report report = run({.ranks = 1}, [&](Rank& self) {
    self.output(hostile, self.zeros({1}));
    self.fail(hostile);
  });
  const std::string text = report.to_text();

  EXPECT_TRUE(contains(text, "\n    passed: forged\n"));
  EXPECT_EQ(text.find('\x1b'), std::string::npos);
  EXPECT_EQ(text.find("\npassed"), std::string::npos) << text;
  EXPECT_EQ(json::parse(report.to_json())["outputs"][0]["name"],
            "{} \"\x1b[2J\uFFFD\npassed: forged");
}

TEST(TextReport, FoldsRanksThatAgree) {
  const Report report = run({.ranks = 6}, [](Rank& self) {
    self.output("loss", self.full({10}, self.rank() == 2 ? 0.1 : 2));
  });
  EXPECT_TRUE(
      contains(report.to_text(),
               "output 'loss' on ranks 0-1, 3-5: float32 [10] = [2, 2, 2, 2, 2, 2, 2, 2, ...]\n"
               "output 'loss' on rank 2: float32 [10] = [0.1, "));
  EXPECT_TRUE(contains(report.to_text(), "passed: 6 ranks on the emulator, seed 0"));
}

TEST(TextReport, ReadsLikeACompilersError) {
  const int line = __LINE__ + 2;
  const Program program = [](Rank& self) {
    self.world().barrier();  // Quoted.
  };
  const Report report = run({.ranks = 4, .faults = {Fault::hang(2).before_call(1)}}, program);
  const std::string text = report.to_text({.replay_command = "again"});
  const std::string place = std::string("    ") + __FILE__ + ":" + std::to_string(line);

  EXPECT_TRUE(text.starts_with("error[rank_lost]: rank 2 hung at ")) << text;
  EXPECT_TRUE(
      contains(text, "\n  culprit: rank 2\n" + place + ": rank 2: hung before its first call\n"));
  EXPECT_TRUE(
      contains(text, " " + std::to_string(line) + " | self.world().barrier();  // Quoted.\n"));
  EXPECT_TRUE(contains(
      text, "\n  victims: ranks 0-1, 3\n" + place + ": ranks 0-1, 3: waiting in barrier #1"));
  EXPECT_TRUE(
      contains(text, "\n  fault: hang: {rank: 2, before_call: 1}\n  help: catch CommError"));
  EXPECT_TRUE(text.ends_with("\nreplay: again\n"));
  EXPECT_TRUE(contains(report.to_text({.color = true}), "\x1b[1;31merror[rank_lost]\x1b[0m: "));
}

TEST(TextReport, FitsOneScreenThoughEveryRankWaitsForAnother) {
  const int ranks = is_sanitized ? 512 : 16384;
  const Report report = run({.ranks = ranks}, [](Rank& self) {
    self.world().send(self.zeros({1}), (self.rank() + 1) % self.size());
  });
  const std::string text = report.to_text();

  EXPECT_TRUE(
      contains(text, "rank 2 -> rank 3 -> " + std::to_string(ranks - 4) + " more -> rank 0\n"));
  EXPECT_TRUE(contains(text, "for example, rank 0: waiting in send to rank 1 on world"));
  EXPECT_LE(std::ranges::count(text, '\n'), 12) << text;
}

TEST(Log, BeginsEachLineWithTheTimeAndRank) {
  ::testing::internal::CaptureStderr();
  run({}, [](Rank& self) {
    self.compute(1500ms - self.now());
    if (self.rank() == 1) self.log("saved");
  });
  EXPECT_EQ(::testing::internal::GetCapturedStderr(), "[1.500000 s, rank 1] saved\n");
}

}  // namespace
}  // namespace ranksim::tests
