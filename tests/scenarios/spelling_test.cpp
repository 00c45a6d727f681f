#include <ranksim/scenario.hpp>

#include "tests/support/expectations.hpp"

namespace ranksim::tests {
namespace {

constexpr std::string_view clean = R"(ranks: 4
description: naïve 😀
algorithm: ring
cluster:
  ranks_per_host: 2
  inter_host: {latency: 5000us, bandwidth: 50000000000B/s}
steps:
  - tensor:
      name: grad
      dtype: float16
      shape: 16384
      fill: 0.001
  - all_reduce: {tensor: grad, op: avg, group: world}
  - barrier
  - output: grad
)";

/// All that a user sees of a run.
std::string result_of(std::string_view text) {
  const Scenario scenario = parse_scenario(text, "test.yaml");
  return scenario.description + run(scenario.options, scenario.program).to_json();
}

std::string replaced(std::string_view old_text, std::string_view new_text,
                     std::string text = std::string(clean)) {
  EXPECT_TRUE(contains(text, old_text));
  for (std::size_t at = 0; (at = text.find(old_text, at)) != std::string::npos;
       at += new_text.size()) {
    text.replace(at, old_text.size(), new_text);
  }
  return text;
}

template <class Unit>
std::string in_bytes(std::basic_string_view<Unit> units, bool is_big_endian) {
  std::string bytes;
  for (const Unit unit : units) {
    for (std::size_t index = 0; index < sizeof(Unit); ++index) {
      const std::size_t place = is_big_endian ? sizeof(Unit) - 1 - index : index;
      bytes += static_cast<char>(static_cast<std::uint32_t>(unit) >> (8 * place));
    }
  }
  return bytes;
}

/// `clean`, with `description` for the part that is not ASCII.
template <class Unit>
void expect_same_in(const std::basic_string<Unit>& description) {
  const std::string_view before = clean.substr(0, clean.find("na"));
  const std::string_view after = clean.substr(clean.find("\nalgorithm"));
  using Text = std::basic_string<Unit>;
  const Text text =
      Text(before.begin(), before.end()) + description + Text(after.begin(), after.end());
  for (const bool is_big_endian : {false, true}) {
    EXPECT_EQ(result_of(in_bytes<Unit>(text, is_big_endian)), result_of(clean));
    EXPECT_EQ(result_of(in_bytes<Unit>(Unit{0xFEFF} + text, is_big_endian)), result_of(clean));
  }
}

TEST(Spelling, TheEncodingMakesNoDifference) {
  EXPECT_EQ(result_of("\xEF\xBB\xBF" + std::string(clean)), result_of(clean));
  expect_same_in(std::u16string(u"naïve 😀"));
  expect_same_in(std::u32string(U"naïve 😀"));
}

TEST(Spelling, AReplacementCharacterIsALetterLikeAnyOther) {
  const std::u16string utf16 = u"\uFEFFranks: 1\ndescription: a\uFFFD";
  const std::u32string utf32(utf16.begin(), utf16.end());
  for (const std::string& text :
       {std::string("ranks: 1\ndescription: a\uFFFD"), in_bytes<char16_t>(utf16, false),
        in_bytes<char16_t>(utf16, true), in_bytes<char32_t>(utf32, false),
        in_bytes<char32_t>(utf32, true)})
    EXPECT_EQ(parse_scenario(text, "test.yaml").description, "a\uFFFD");
}

TEST(Spelling, Latin1IsKeptAsItIs) {
  EXPECT_EQ(result_of("# caf\xE9\n" + std::string(clean)), result_of(clean));
  EXPECT_EQ(parse_scenario("ranks: 1\ndescription: caf\xE9", "test.yaml").description, "caf\xE9");
}

TEST(Spelling, Utf16WithoutAMarkMayBeginInAnotherScript) {
  const std::u16string text = u"#日本語のコメントで始まるシナリオのファイルです\nranks: 3";
  for (const bool is_big_endian : {false, true})
    EXPECT_EQ(parse_scenario(in_bytes<char16_t>(text, is_big_endian), "test.yaml").options.ranks,
              3);
}

TEST(Spelling, WideTextThatIsBrokenIsRefusedAtItsLine) {
  const std::u16string utf16 = u"\uFEFFranks: 1\n# \uFFFD\n# ";
  const std::u32string utf32(utf16.begin(), utf16.end());
  EXPECT_ERROR(parse_scenario(in_bytes<char16_t>(utf16, false) + "x", "test.yaml"), ScenarioError,
               "test.yaml:3: the file begins as UTF-16, but is not");
  EXPECT_ERROR(parse_scenario(in_bytes<char32_t>(utf32 + char32_t{0x110000}, true), "test.yaml"),
               ScenarioError, "test.yaml:3: the file begins as UTF-32, but is not");
}

TEST(Spelling, LineEndsAndCommentsMakeNoDifference) {
  const std::string expected = result_of(clean);
  for (const char* const end : {"\r\n", "\r", "  \n", "\t\n", " # it's \"a note\n"})
    EXPECT_EQ(result_of(replaced("\n", end)), expected) << end;
  EXPECT_EQ(result_of(clean.substr(0, clean.size() - 1)), expected);
  EXPECT_EQ(result_of(std::string(clean) + "...\n\n# the end"), expected);
}

TEST(Spelling, EachWayToWriteAValueMakesNoDifference) {
  const std::vector<std::pair<std::string, std::vector<std::string>>> ways{
      {"float16", {"fp16", "half", "FLOAT16", "torch.float16", "torch.Half", "'FP16'"}},
      {"avg", {"mean", "AVG", "Mean"}},
      {"ring", {"RING", "\"Ring\""}},
      {"world", {"WORLD"}},
      {"barrier", {"Barrier", "barrier:", "barrier: {}"}},
      {"16384", {"16_384", "16,384", "[16_384]", "016384", "1.6384e4", "16384.0"}},
      // The last is another number, but the same float16.
      {"0.001", {"1e-3", "1E-03", ".001", "+0.001", "0.0010002"}},
      {"5000us", {"5ms", "5 ms", "5 MS", "5\u00a0ms", "0.005s", "5_000 \u00b5s", "5e6ns"}},
      {"50000000000B/s", {"400Gbps", "400 Gbit/s", "400 Gb/s", "50 GB/s", "50GBps"}}};
  const std::string expected = result_of(clean);
  for (const auto& [plain, others] : ways) {
    for (const std::string& other : others)
      EXPECT_EQ(result_of(replaced(plain, other)), expected) << other;
  }
}

TEST(Spelling, OtherValuesDoMakeADifference) {
  const std::string expected = result_of(clean);
  EXPECT_NE(result_of(replaced("float16", "bf16")), expected);
  EXPECT_NE(result_of(replaced("0.001", "0.001001")), expected);
  EXPECT_NE(result_of(replaced("5000us", "5 us")), expected);
  EXPECT_NE(result_of(replaced("50000000000B/s", "50Gbps")), expected);
}

TEST(Spelling, ALeadingZeroIsNotOctal) {
  EXPECT_EQ(parse_scenario("ranks: 010", "test.yaml").options.ranks, 10);
}

TEST(Spelling, AMergeGivesWayToOwnKeysAndToEarlierMerges) {
  const Cluster cluster = parse_scenario(R"(ranks: 2
cluster:
  intra_host: &near {latency: 1us, bandwidth: 1GB/s}
  inter_host: {latency: 2us, <<: [{bandwidth: 3GB/s}, *near]}
)",
                                         "test.yaml")
                              .options.cluster;
  EXPECT_EQ(cluster.inter_host.latency, 2us);
  EXPECT_EQ(cluster.inter_host.bandwidth, 3e9);
}

TEST(Spelling, JsonMayNameItsSchemaAndEscapeAnEmoji) {
  const std::string text =
      R"({"$schema": "s.json", "ranks": 1, "description": "\ud83d\ude00 \\ud83d\\ude00"})";
  EXPECT_EQ(parse_scenario(text, "test.json").description, R"(😀 \ud83d\ude00)");
}

TEST(Spelling, JsonMayBeIndentedWithTabs) {
  EXPECT_EQ(parse_scenario("{\n\t\"ranks\": 3,\n\t\"seed\":5\n}", "test.json").options.seed, 5);
}

}  // namespace
}  // namespace ranksim::tests
