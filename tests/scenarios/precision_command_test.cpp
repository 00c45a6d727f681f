#include <nlohmann/json.hpp>
#include <sstream>

#include "tests/support/command.hpp"
#include "tests/support/expectations.hpp"

namespace ranksim::tests {
namespace {

using nlohmann::json;

CommandResult precision(std::vector<std::string> arguments) {
  arguments.insert(arguments.begin(), {RANKSIM_COMMAND, "precision"});
  return run_command(std::move(arguments));
}

std::vector<json> rows_of(std::vector<std::string> arguments) {
  arguments.emplace_back("--json");
  std::istringstream lines(precision(std::move(arguments)).out);
  std::vector<json> rows;
  for (std::string line; std::getline(lines, line);) rows.push_back(json::parse(line));
  return rows;
}

TEST(PrecisionCommand, ShowsTheErrorOfEachAlgorithm) {
  const auto rows =
      rows_of({"--dtypes", "bf16", "--ranks", "256,512", "--values", "1", "--elements", "1"});

  ASSERT_EQ(rows.size(), 4);
  EXPECT_EQ(rows[0]["rms_error"], 0);
  EXPECT_EQ(rows[1]["rms_error"], 0.5);
  EXPECT_EQ(rows[1]["worst_result"], 256);
  EXPECT_EQ(rows[1]["worst_exact"], 512);
  EXPECT_EQ(rows[3]["algorithm"], "tree");
  EXPECT_EQ(rows[3]["max_error"], 0);
}

TEST(PrecisionCommand, ShowsWhereASumOverflowsAndAnAverageUnderflows) {
  const auto row = [](const std::string& dtype, const std::string& value, const std::string& op,
                      const std::string& numerics = "nccl") {
    return rows_of({"--dtypes", dtype, "--algorithms", "ring", "--ranks", "4", "--values", value,
                    "--op", op, "--numerics", numerics})
        .at(0);
  };

  EXPECT_EQ(row("fp16", "20000", "sum")["overflowed"], 1);
  EXPECT_TRUE(row("fp16", "20000", "sum").at("rms_error").is_null());
  EXPECT_EQ(row("fp16", "20000", "sum")["max_per_rank"], 16376);
  EXPECT_EQ(row("fp16", "20000", "avg")["overflowed"], 0);
  EXPECT_EQ(row("fp16", "20000", "avg", "hccl")["worst_result"], "inf");
  EXPECT_EQ(row("fp16", "6e-8", "avg")["zeroed"], 1);
  EXPECT_EQ(row("e4m3", "200", "sum")["overflowed"], 1);
  EXPECT_EQ(row("e4m3", "1000", "avg")["overflowed"], 1);
  EXPECT_NEAR(row("bf16", "257", "sum")["cast_error"], 1.0 / 257, 1e-9);
}

TEST(PrecisionCommand, PrintsATableForEachRangeOfValues) {
  const CommandResult result =
      precision({"--dtypes", "half", "--ranks", "4", "--values", "-1:1,20000"});

  EXPECT_EQ(result.status, 0);
  EXPECT_TRUE(contains(result.out, "sum of values from -1 to 1, with nccl numerics\ndtype "));
  EXPECT_TRUE(contains(result.out, "100%       -        16376  inf for 80000\n"));
}

TEST(PrecisionCommand, RefusesBadFlagsBeforeAnythingRuns) {
  const std::vector<std::pair<std::vector<std::string>, std::string>> cases{
      {{"--dtypes", "flaot16"}, "--dtypes: expected float8_e4m3, float8_e5m2, float16, bfloat16, "},
      {{"--dtypes", "int32"}, "float32 or float64, got 'int32'"},
      {{"--algorithms", "star"}, "--algorithms: expected auto, ring or tree, got 'star'"},
      {{"--ranks", "8,0"}, "--ranks: expected a whole number from 1"},
      {{"--values", "2:1"}, "--values: expected a finite number, or LOW:HIGH"},
      {{"--values", "nan"}, "--values: expected a finite number"},
      {{"--op", "max"}, "--op: expected sum, avg or mean"},
      {{"--elements", "1000000"}, "--elements: expected at most 524288 on 512 ranks"}};
  for (const auto& [arguments, complaint] : cases) {
    const CommandResult result = precision(arguments);
    EXPECT_EQ(result.status, 2) << complaint;
    EXPECT_EQ(result.out, "");
    EXPECT_TRUE(contains(result.err, complaint));
  }
}

}  // namespace
}  // namespace ranksim::tests
