#pragma once

#include <gtest/gtest.h>

#include <functional>
#include <memory>
#include <ranksim/ranksim.hpp>

namespace ranksim {

/// `run`, as a test: it follows the test binary's flags, such as --seeds and --replay, and fails
/// the current GoogleTest test unless the report is as expected. An EXPECT that fails in `program`
/// names its rank. If the job has too few processes or GPUs for it, or the backend of the flags
/// cannot do what it asks, the test ends here, as skipped.
Report run_test(const Options& options, std::function<void(Rank&)> program,
                Site site = Site::here());

/// For a main() of your own, after InitGoogleTest: takes ranksim's flags out of the arguments.
/// Throws UsageError for a bad value. RANKSIM_BACKEND and so on work without it.
void init_test_flags(int& argc, char** argv);

/// `HasFailure` and `HasFatalFailure` for the calling rank. GoogleTest's own hear of a rank's
/// failures only when the run has ended. In the body of a fixture's test, these replace them.
bool rank_has_failure();
bool rank_has_fatal_failure();

namespace detail {

/// From then on, an EXPECT on a rank fails its test under `run`, `explore` and the others too.
bool hear_assertions_on_ranks();
inline const bool hears_assertions_on_ranks = hear_assertions_on_ranks();

/// Runs a fixture's steps on the calling rank, with GoogleTest's rules for a step that fails.
void run_fixture(const std::function<void()>& set_up, const std::function<void()>& body,
                 const std::function<void()>& tear_down);

/// The GoogleTest test behind RANK_TEST_F and RANK_TEST_P. It is not itself of the user's fixture:
/// each rank makes one of those, and sets it up and tears it down as a rank.
template <class Body, class Base>
class RankTestDriver : public Base {
  void TestBody() override {
    const auto program = [](Rank& self) {
      const auto body = std::make_unique<Body>();
      run_fixture([&] { body->ranksim_set_up(); }, [&] { body->ranksim_body(self); },
                  [&] { body->ranksim_tear_down(); });
    };
    run_test(Body::ranksim_options(), program, Body::ranksim_site);
  }
};

// GoogleTest has no public way to register a test of one class in the suite of another, which is
// what lets these share a suite with TEST_F and TEST_P. They do as its own macros do.

template <class Fixture, class Body>
bool register_fixture_test(const char* suite, const char* name) {
  namespace internal = ::testing::internal;
  using Resolver = internal::SuiteApiResolver<Fixture>;
  const Site site = Body::ranksim_site;
  return internal::MakeAndRegisterTestInfo(
             suite, name, nullptr, nullptr, internal::CodeLocation(site.file, site.line),
             internal::GetTypeId<Fixture>(), Resolver::GetSetUpCaseOrSuite(site.file, site.line),
             Resolver::GetTearDownCaseOrSuite(site.file, site.line),
             new internal::TestFactoryImpl<RankTestDriver<Body, ::testing::Test>>) != nullptr;
}

template <class Fixture, class Body>
bool register_parameterized_test(const char* suite, const char* name) {
  namespace internal = ::testing::internal;
  using Driver = RankTestDriver<Body, ::testing::TestWithParam<typename Fixture::ParamType>>;
  const internal::CodeLocation location(Body::ranksim_site.file, Body::ranksim_site.line);
  ::testing::UnitTest::GetInstance()
      ->parameterized_test_registry()
      .GetTestSuitePatternHolder<Fixture>(suite, location)
      ->AddTestPattern(suite, name, new internal::TestMetaFactory<Driver>, location);
  return true;
}

}  // namespace detail
}  // namespace ranksim

/// RANK_TEST(Suite, Name, {.ranks = 8}) { ... }: the body runs on every rank, which is `self`.
/// The options may be left out.
#define RANK_TEST(suite, name, ...)                                                \
  static void ranksim_##suite##_##name(::ranksim::Rank& self);                     \
  TEST(suite, name) {                                                              \
    ::ranksim::run_test(::ranksim::Options(__VA_ARGS__), ranksim_##suite##_##name, \
                        {__FILE__, __LINE__});                                     \
  }                                                                                \
  static void ranksim_##suite##_##name([[maybe_unused]] ::ranksim::Rank& self)

/// As TEST_F. Each rank has a fixture of its own, whose SetUp may use `this_rank()`.
#define RANK_TEST_F(fixture, name, ...) \
  RANKSIM_DETAIL_FIXTURE_TEST(register_fixture_test, fixture, name, __VA_ARGS__)

/// As TEST_P. The options may use GetParam().
#define RANK_TEST_P(fixture, name, ...) \
  RANKSIM_DETAIL_FIXTURE_TEST(register_parameterized_test, fixture, name, __VA_ARGS__)

// NOLINTBEGIN(bugprone-macro-parentheses): a base class cannot be in parentheses
#define RANKSIM_DETAIL_FIXTURE_TEST(register_test, fixture, name, ...)                         \
  struct fixture##_##name##_RankTest : fixture {                                               \
    static constexpr ::ranksim::Site ranksim_site{__FILE__, __LINE__};                         \
    static ::ranksim::Options ranksim_options() { return ::ranksim::Options(__VA_ARGS__); }    \
    void ranksim_set_up() { SetUp(); }                                                         \
    void ranksim_tear_down() { TearDown(); }                                                   \
    void ranksim_body(::ranksim::Rank& self);                                                  \
    void TestBody() override {}                                                                \
    static bool HasFailure() { return ::ranksim::rank_has_failure(); }                         \
    static bool HasFatalFailure() { return ::ranksim::rank_has_fatal_failure(); }              \
  };                                                                                           \
  [[maybe_unused]] static const bool ranksim_##fixture##_##name##_is_registered =              \
      ::ranksim::detail::register_test<fixture, fixture##_##name##_RankTest>(#fixture, #name); \
  void fixture##_##name##_RankTest::ranksim_body([[maybe_unused]] ::ranksim::Rank& self)
// NOLINTEND(bugprone-macro-parentheses)
