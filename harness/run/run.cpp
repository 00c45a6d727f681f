#include <ranksim/run.hpp>

#include "core/memory/memory_watch.hpp"
#include "core/model/options.hpp"
#include "core/model/tuning_variables.hpp"
#include "core/support/pool.hpp"
#include "core/support/reject.hpp"
#include "emulator/emulator.hpp"
#include "harness/checks/nondeterminism.hpp"
#include "harness/checks/table.hpp"
#include "harness/run/report_builder.hpp"
#include "harness/state/settings.hpp"
#include "posix/interruption.hpp"
#include "real/real.hpp"

namespace ranksim {
namespace harness {
namespace {

Attendant current_attendant = nullptr;

Outcome run_emulated(const Options& options, const detail::Program& program,
                     const RunHooks& hooks) {
  const std::uint64_t seed = options.seed.value_or(0);
  // For the world and the checks, and so made before both.
  const detail::Pool pool;
  const std::atomic<int>* const interruption =
      hooks.interruption != nullptr ? hooks.interruption : &posix::Interruption::signal();
  Trail first_run;
  std::unique_ptr<Check> comparison;
  if (is_added("nondeterminism", options)) {
    emulator::run(options, seed, program, first_run, {hooks.pulse, nullptr, interruption});
    comparison = make_nondeterminism_check(first_run);
  }
  ReportBuilder builder(options, std::move(comparison), hooks.watchers);
  emulator::run(options, seed, program, builder, {hooks.pulse, hooks.controls, interruption});
  return std::move(builder).conclude();
}

}  // namespace

void require_outside_any_rank(std::string_view name) {
  if (detail::RankContext::current() != nullptr)
    detail::reject({}, "{}: expected a call from outside any rank, since runs do not nest", name);
}

Options for_a_cpp_program(Options options) {
  // It would turn off the checks of values that such a program still has.
  if (options.shapes_only)
    detail::reject({}, "options: shapes_only is for PyTorch programs; in C++, use meta tensors");
  return detail::with_environment(std::move(options));
}

void set_attendant(Attendant attendant) { current_attendant = attendant; }

Outcome attended(const detail::Program& program, const Perform& perform) {
  const bool is_refused = !program || detail::RankContext::current() != nullptr;
  return current_attendant == nullptr || is_refused ? perform(program)
                                                    : current_attendant(program, perform);
}

void validate_run(const Options& options) {
  detail::validate(options);
  validate_kinds(options);
  if (is_real(options)) real::validate_faults(options);
}

void require_room_for(const Options& options) {
  if (!is_real(options)) detail::require_room_for_ranks(options.ranks, emulator::bytes_per_rank);
}

Outcome carry_out(const Options& options, const detail::Program& program, const RunHooks& hooks) {
  require_outside_any_rank("run");
  if (!program) detail::reject({}, "run: expected a program, got an empty function");
  validate_run(options);
  require_room_for(options);

  const detail::MemoryWatch memory_watch;
  if (!is_real(options)) return run_emulated(options, program, hooks);
  ReportBuilder builder(options, nullptr, hooks.watchers);
  const auto conclude = [&] { return to_bytes(std::move(builder).conclude()); };
  return outcome_from(real::run(options, program, builder, conclude));
}

}  // namespace harness

Report run(const Options& options, std::function<void(Rank&)> program) {
  return harness::attended(program,
                           [&](const detail::Program& attended) {
                             return harness::carry_out(harness::for_a_cpp_program(options),
                                                       attended);
                           })
      .report;
}

}  // namespace ranksim
