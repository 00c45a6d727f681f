#include <ranksim/errors.hpp>
#include <ranksim/run.hpp>

#include "core/rank/options.hpp"
#include "core/rank/reject.hpp"
#include "emulator/emulator.hpp"
#include "harness/checks/makers.hpp"
#include "harness/checks/nondeterminism.hpp"
#include "harness/judge.hpp"
#include "harness/kinds.hpp"

namespace ranksim {

Report run(const Options& options, std::function<void(Rank&)> program) {
  if (detail::RankContext::current() != nullptr) {
    detail::reject({}, "run: expected a call from outside any rank, since runs do not nest");
  }
  if (!program) detail::reject({}, "run: expected a program, got an empty function");
  detail::validate(options);
  harness::validate_kinds(options);
  const Backend backend = options.backend.value_or(Backend::emulator);
  if (backend != Backend::emulator) {
    throw BackendUnavailableError(fmt::format(
        "the {} backend is not part of this build of ranksim, which has only the emulator",
        name_of(backend)));
  }

  const std::uint64_t seed = options.seed.value_or(0);
  harness::Trail first_run;
  std::unique_ptr<harness::Check> comparison;
  if (harness::is_added("nondeterminism", options)) {
    emulator::run(options, seed, program, first_run);
    comparison = make_nondeterminism_check(first_run);
  }
  harness::Judge judge(options, std::move(comparison));
  emulator::run(options, seed, program, judge);
  Report report = std::move(judge).conclude();
  report.backend = backend;
  report.seed = seed;
  return report;
}

}  // namespace ranksim
