#include <algorithm>
#include <array>
#include <ranksim/errors.hpp>
#include <ranksim/run.hpp>

#include "core/rank/options.hpp"
#include "core/rank/reject.hpp"
#include "core/support/text.hpp"
#include "emulator/emulator.hpp"
#include "harness/judge.hpp"

namespace ranksim {

std::span<const std::string_view> finding_kinds() {
  static constexpr std::array<std::string_view, 11> kinds{
      "mismatch",   "unmatched_call", "deadlock",  "late_rank",    "network", "store_lost",
      "divergence", "usage",          "exception", "check_failed", "limit"};
  return kinds;
}

Report run(const Options& options, std::function<void(Rank&)> program) {
  if (detail::RankContext::current() != nullptr) {
    detail::reject({}, "run: expected a call from outside any rank, since runs do not nest");
  }
  if (!program) detail::reject({}, "run: expected a program, got an empty function");
  detail::validate(options);
  if (options.expect && std::ranges::count(finding_kinds(), options.expect->finding) == 0) {
    detail::reject({}, "options: expected expect.finding to be {}, got {}",
                   detail::format_choices(finding_kinds()), detail::quote(options.expect->finding));
  }
  const Backend backend = options.backend.value_or(Backend::emulator);
  if (backend != Backend::emulator) {
    throw BackendUnavailableError(fmt::format(
        "the {} backend is not part of this build of ranksim, which has only the emulator",
        name_of(backend)));
  }

  const std::uint64_t seed = options.seed.value_or(0);
  harness::Judge judge(options);
  emulator::run(options, seed, program, judge);
  Report report = std::move(judge).conclude();
  report.backend = backend;
  report.seed = seed;
  return report;
}

}  // namespace ranksim
