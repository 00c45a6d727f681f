#include <cstdlib>

#include "tests/support/expectations.hpp"

namespace ranksim::tests {
namespace {

class Environment : public ::testing::Test {
 protected:
  static constexpr const char* name = "SOME_SETTING";
  static void set(const char* value) { setenv(name, value, 1); }
  void TearDown() override { unsetenv(name); }
};

TEST_F(Environment, UnsetAndEmptyGiveTheDefault) {
  EXPECT_EQ(env_integer(name, 7), 7);
  set("");
  EXPECT_EQ(env_integer(name), std::nullopt);
  EXPECT_EQ(env_string(name, "default"), "default");
  EXPECT_TRUE(env_flag(name, true));
}

TEST_F(Environment, IntegersAreDecimal) {
  set("-9223372036854775808");
  EXPECT_EQ(env_integer(name, 0), INT64_MIN);
  set("010");
  EXPECT_EQ(env_integer(name, 0), 10);
  EXPECT_EQ(env_string(name, ""), "010");
}

TEST_F(Environment, AnythingButAWholeIntegerIsAnErrorThatNamesTheVariable) {
  for (const std::string bad : {"12abc", " 12", "1.5", "0x10", "+-1", "9223372036854775808"}) {
    set(bad.c_str());
    EXPECT_ERROR(env_integer(name, 0), UsageError,
                 "environment variable SOME_SETTING: expected a decimal integer of 64 bits, got '" +
                     bad + "'");
  }
}

TEST_F(Environment, FlagsTakeTheUsualWordsAndNoOthers) {
  for (const auto& [word, meaning] :
       {std::pair("1", true), {"True", true}, {"ON", true}, {"0", false}, {"no", false}}) {
    set(word);
    EXPECT_EQ(env_flag(name, !meaning), meaning) << word;
  }
  set("2");
  EXPECT_ERROR(env_flag(name, false), UsageError, "environment variable SOME_SETTING");
}

}  // namespace
}  // namespace ranksim::tests
