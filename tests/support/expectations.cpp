#include "tests/support/expectations.hpp"

#include <numeric>

namespace ranksim::tests {

::testing::AssertionResult contains(std::string_view text, std::string_view part) {
  if (text.find(part) != std::string_view::npos) return ::testing::AssertionSuccess();
  return ::testing::AssertionFailure() << "\nexpected to find: " << part << "\nin: " << text;
}

::testing::AssertionResult has_only(const Report& report, std::string_view kind,
                                    const Ints& culprits) {
  if (report.findings.size() == 1 && report.findings[0].kind == kind &&
      report.findings[0].culprits == culprits) {
    return ::testing::AssertionSuccess();
  }
  return ::testing::AssertionFailure()
         << "\nexpected only " << kind << " by " << ::testing::PrintToString(culprits) << ", got:\n"
         << report.to_text();
}

Ints counting(int count, int first) {
  Ints values(static_cast<std::size_t>(count));
  std::iota(values.begin(), values.end(), first);
  return values;
}

}  // namespace ranksim::tests
