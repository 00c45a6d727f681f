#include <nlohmann/json.hpp>
#include <sstream>

#include "tests/real/real_support.hpp"

namespace ranksim::tests {
namespace {

CommandResult bench(const std::string& flags) {
  std::vector<std::string> arguments{RANKSIM_COMMAND, "bench"};
  std::istringstream words(flags);
  for (std::string word; words >> word;) arguments.push_back(word);
  return run_command(arguments);
}

std::vector<nlohmann::json> rows_of(const std::string& flags) {
  const CommandResult result = bench(flags + " --json");
  EXPECT_EQ(result.status, 0) << flags << "\n" << result.out << result.err;
  std::vector<nlohmann::json> rows;
  std::istringstream lines(result.out);
  for (std::string line; std::getline(lines, line);) rows.push_back(nlohmann::json::parse(line));
  return rows;
}

TEST(Bench, PrintsTheColumnsOfNcclTests) {
  const std::string out = bench("reduce -b 1K -e 4K -f 2 -g 3 -d half -o max -r 2 -t 1 -G 0").out;
  EXPECT_TRUE(contains(
      out, "size       count        type      redop  root       time   algbw   busbw  #wrong"));
  EXPECT_TRUE(contains(out, "        4096        2048     float16        max     2 "));
  EXPECT_TRUE(contains(out, "# Out of bounds values : 0 OK\n# Avg bus bandwidth"));
}

TEST(Bench, ChecksEveryCollectiveAndCountsItsBytesAsNcclTestsDoes) {
  const std::map<std::string, std::pair<int, double>> counts_and_factors{
      {"all_reduce", {30, 4.0 / 3}}, {"reduce", {30, 1}},
      {"broadcast", {30, 1}},        {"sendrecv", {30, 1}},
      {"all_gather", {10, 2.0 / 3}}, {"reduce_scatter", {10, 2.0 / 3}},
      {"alltoall", {10, 2.0 / 3}},   {"gather", {10, 2.0 / 3}},
      {"scatter", {10, 2.0 / 3}}};
  for (const auto& [name, expected] : counts_and_factors) {
    const nlohmann::json row = rows_of(name + " -b 120 -e 120 -g 3 -r 1 -n 1").at(0);
    EXPECT_EQ(row["count"], expected.first) << name;
    EXPECT_EQ(row["wrong"], 0) << name;
    EXPECT_DOUBLE_EQ(row["algbw"].get<double>(), 120 / row["time_us"].get<double>() / 1e3);
    EXPECT_DOUBLE_EQ(row["busbw"].get<double>(), row["algbw"].get<double>() * expected.second);
  }
}

TEST(Bench, TakesEveryDtypeAndOpOnARealBackendToo) {
  EXPECT_EQ(rows_of("-b 200 -e 200 -g 3 -d all -o all -n 1 --backend tcp").size(), (12U * 5) + 4);
}

// The figures are of all_reduce in float32 on four H100 SXM, with NCCL 2.29.2.
TEST(Bench, FindsTheDefaultClusterCloseToFourH100s) {
  for (const auto& [size, microseconds] : std::map<std::string, double>{
           {"8", 23.3}, {"64K", 25.5}, {"1M", 26.8}, {"16M", 101.9}, {"256M", 1186}}) {
    if (is_sanitized && microseconds > 30) continue;  // Those take a minute there.
    const auto rows = rows_of((("-g 4 -n 1 -c 0 -b " + size) += " -e ") += size);
    EXPECT_NEAR(rows.at(0)["time_us"].get<double>() / microseconds, 1, size == "16M" ? 0.12 : 0.06)
        << size;
  }
}

TEST(Bench, RefusesBadFlagsByName) {
  for (const auto& [flags, error] : std::map<std::string, std::string>{
           {"allreduce", "COLLECTIVE: expected all_reduce,"},
           {"-b 1Q", "--minbytes: expected a size such as"},
           {"-e 2000000G", "--maxbytes: expected a size from 0 to 1125899906842624 bytes"},
           {"-b 64M -e 32M", "-b: expected at most the 33554432 bytes of -e"},
           {"-b 0 -i 1", "at most 10000 sizes"},
           {"-r 2", "-r: expected a rank from 0 to 1"},
           {"-n 0", "--iters: expected a whole number from 1"},
           {"-d int8 -o mulsum", "mulsum expects -d half"}}) {
    const CommandResult result = bench(flags);
    EXPECT_EQ(result.status, 2);
    EXPECT_TRUE(contains(result.err, error));
  }
}

}  // namespace
}  // namespace ranksim::tests
