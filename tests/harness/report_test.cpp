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
                  {"digest", report.digest},
                  {"virtual_time_ns", report.virtual_time.count()},
                  {"events", report.events},
                  {"faults", json::array()},
                  {"outputs", json::array()},
                  {"findings",
                   json::parse(R"([{"kind": "check_failed", "severity": "error", "culprits": [1],
                            "message": "rank 1: no",
                            "sites": [{"rank": 1, "file": "train.py", "line": 8, "note": ""}]}])")}}));
  EXPECT_EQ(report.digest.size(), 16);
}

TEST(JsonReport, KeepsEveryValueExact) {
  constexpr float infinity = std::numeric_limits<float>::infinity();
  const Report report = run({.ranks = 1}, [&](Rank& self) {
    self.output(
        "floats",
        self.tensor({3.5F, infinity - infinity, -infinity, 0.1F}, {2, 2}).to(DType::bfloat16));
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
