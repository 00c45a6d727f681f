// Each process supervises its own rank, if the run has one for it, and then puts that rank's
// records in the store. The first process plays them all as events, and shares the outcome.
#include "real/launch/job_member.hpp"

#include <fmt/core.h>

#include <fstream>

#include "core/support/text.hpp"
#include "real/launch/job_store.hpp"
#include "real/launch/refusals.hpp"
#include "real/launch/supervisor.hpp"

namespace ranksim::real {
namespace {

using namespace detail;
using namespace std::chrono_literals;

/// What a process hands in, or the outcome.
struct Parcel {
  std::optional<Refusal> refusal{};
  std::vector<Record> records{};
  std::string verdict{};
};

/// Set by the last process to come.
struct Start {
  std::string boot{};
  Duration time{};
  std::string terms{};
};

}  // namespace

RANKSIM_FIELDS(Refusal, it.message, it.is_too_few_places);
RANKSIM_FIELDS(Parcel, it.refusal, it.records, it.verdict);
RANKSIM_FIELDS(Start, it.boot, it.time, it.terms);

namespace {

/// Processes with the same one share a monotonic clock.
std::string boot_id() {
  std::string id;
  std::ifstream("/proc/sys/kernel/random/boot_id") >> id;
  return id;
}

class Member {
 public:
  Member(const JobEnvironment& job, const Options& options, const Program& program)
      : job_(&job),
        store_(&JobStore::of(job)),
        posting_{.options = &options,
                 .program = &program,
                 .ranks = {job.rank, job.rank + 1},
                 .store = job.store,
                 .epoch = {},
                 .first_attempt = store_->attempt(),
                 .reach = store_->reach(),
                 .run_name = fmt::format("run{}", store_->begin_run()),
                 .local_rank = job.local_rank,
                 .has_foreign_store = job.launcher_serves_store} {}

  Parcel run(EventSink& events, const std::function<std::string()>& conclude) {
    Parcel own = meet();
    if (job_->rank < posting_.options->ranks && !own.refusal) own = supervise();
    if (own.refusal) store_->put("refused", own.refusal->message);
    store_->put(fmt::format("records/{}", job_->rank), to_bytes(own));

    if (job_->rank == 0) store_->put("outcome", to_bytes(judge(events, conclude)));
    const std::optional<std::string> outcome = store_->get_from(0, "outcome");
    if (!outcome) throw BackendError("the job's first process has gone, and the report with it");
    store_->end_run();
    leave();
    return from_bytes<Parcel>(*outcome);
  }

 private:
  /// Waits for all processes, and starts the run's clock.
  Parcel meet() {
    const Options& options = *posting_.options;
    const std::string terms = fmt::format(
        "{} on {} with seed {} and {}", count_of(options.ranks, "rank"), name_of(*options.backend),
        options.seed.value_or(0), count_of(std::ssize(options.faults), "fault"));
    if (store_->add("arrived", 1) == job_->size)
      store_->put("start", to_bytes(Start{boot_id(), monotonic_time(), terms}));

    const Duration patience = std::max<Duration>(options.timeout, 10min);
    const std::optional<std::string> bytes = store_->get("start", patience);
    if (!bytes) {
      throw BackendError(fmt::format("only {} of the job's {} processes came to this run in {}",
                                     store_->add("arrived", 0), job_->size,
                                     format_duration(patience)));
    }
    const auto start = from_bytes<Start>(*bytes);
    // Another host's clock is known only to within the time that this key took to come.
    posting_.epoch = !start.boot.empty() && start.boot == boot_id() ? start.time : monotonic_time();
    if (start.terms == terms) return {};
    return {.refusal = Refusal{
                fmt::format("the job's processes are in different runs: one of {}, and one of {}",
                            terms, start.terms)}};
  }

  Parcel supervise() {
    Supervisor supervisor(posting_, store_->loop());
    std::int64_t moves = 0;
    for (Duration next_word{}; !supervisor.is_over();) {
      supervisor.take_round();
      if (posting_.now() < next_word && !supervisor.is_over()) continue;
      next_word = posting_.now() + 1s;
      store_->show_life();
      if (store_->has("refused")) return {};
      const auto [is_doomed, has_lost_a_rank, is_moving] = supervisor.outlook();
      const std::int64_t moves_before =
          std::exchange(moves, store_->add("moves", is_moving ? 1 : 0));
      supervisor.take_in({store_->add("doomed", is_doomed ? 1 : 0) > 0,
                          store_->add("losses", has_lost_a_rank ? 1 : 0) > 0,
                          moves != moves_before});
    }
    return {supervisor.refusal(), supervisor.take_records()};
  }

  Parcel judge(EventSink& events, const std::function<std::string()>& conclude) {
    Timeline timeline(*posting_.options, events);
    std::optional<Refusal> refusal;
    for (int rank = 0; rank < job_->size; ++rank) {
      const std::string key = fmt::format("records/{}", rank);
      const std::optional<std::string> bytes = store_->get_from(rank, key);
      Parcel parcel = bytes ? from_bytes<Parcel>(*bytes) : parcel_of_missing(rank);
      store_->erase(key);
      if (!refusal) refusal = parcel.refusal;
      timeline.add(std::move(parcel.records));
    }
    if (refusal) return {.refusal = refusal};
    timeline.play_until(never);
    return {.verdict = conclude()};
  }

  Parcel parcel_of_missing(int rank) {
    store_->add("left", 1);
    if (rank >= posting_.options->ranks) return {};
    const FaultFired loss{nullptr, SIZE_MAX, never, "went missing with its records"};
    return {.records = {Record::of({}, rank, loss), Record::of({}, rank, RankLost{})}};
  }

  /// A process that serves the store must be the last to go.
  void leave() {
    const bool serves = job_->rank == 0 && !job_->launcher_serves_store;
    const bool is_last = store_->add("left", 1) == job_->size;
    if (is_last) store_->erase("outcome");
    if (is_last && !serves) store_->add("over", 0);
    if (serves && !is_last) store_->get("over", 60s);
  }

  const JobEnvironment* job_;
  JobStore* store_;
  Posting posting_;
};

}  // namespace

std::string run_as_member(const JobEnvironment& job, const Options& options, const Program& program,
                          EventSink& events, const std::function<std::string()>& conclude) {
  if (options.ranks > job.size) {
    throw TooFewPlaces(fmt::format("the run has {} ranks, but this job of {} has only {}",
                                   options.ranks, job.launcher, job.size));
  }
  Parcel outcome = Member(job, options, program).run(events, conclude);
  if (outcome.refusal) outcome.refusal->raise();
  return std::move(outcome.verdict);
}

}  // namespace ranksim::real
