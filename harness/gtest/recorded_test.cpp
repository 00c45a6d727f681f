#include "harness/gtest/recorded_test.hpp"

#include <gtest/gtest.h>

#include "core/support/reject.hpp"
#include "harness/report/terminal.hpp"

namespace ranksim::harness {
namespace {

using detail::reject;
using ::testing::UnitTest;

struct RunCounter final : ::testing::EmptyTestEventListener {
  void OnTestStart(const ::testing::TestInfo&) override { runs = 0; }

  int runs = 0;
};

bool has_replayed = false;

const Recording& load_once(const std::string& path) {
  static const Recording recording = Recording::load(path);
  if (recording.provenance.is_scenario()) {
    reject({}, "{}: this is a recording of a scenario; run: ranksim replay {}", path,
           shell_word(path));
  }
  if (recording.provenance.test.empty())
    reject({}, "{}: this is a recording of no test; pass it to ranksim::replay", path);
  return recording;
}

}  // namespace

Provenance next_test_run() {
  // GoogleTest owns it.
  static RunCounter* const counter = [] {
    auto* const listener = new RunCounter;
    UnitTest::GetInstance()->listeners().Append(listener);
    return listener;
  }();
  const auto* const test = UnitTest::GetInstance()->current_test_info();
  if (test == nullptr) return {};
  return {.test = fmt::format("{}.{}", test->test_suite_name(), test->name()),
          .run = ++counter->runs};
}

void select_recorded_test(const std::string& path) {
  const std::string& test = load_once(path).provenance.test;
  if (GTEST_FLAG_GET(filter) != "*") return;
  GTEST_FLAG_SET(filter, test);
  GTEST_FLAG_SET(also_run_disabled_tests, true);
}

const Recording* recording_of(const Provenance& run, const std::string& path) {
  const Recording& recording = load_once(path);
  if (recording.provenance.test != run.test || recording.provenance.run != run.run) return nullptr;
  has_replayed = true;
  return &recording;
}

void require_replayed(const std::string& path) {
  if (has_replayed || GTEST_FLAG_GET(list_tests)) return;
  const Provenance& recorded = load_once(path).provenance;
  reject({},
         "{}: nothing was replayed: this is a recording of run {} of the test {}, which this "
         "program did not make",
         path, recorded.run, recorded.test);
}

}  // namespace ranksim::harness
