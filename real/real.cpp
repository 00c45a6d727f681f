#include "real/real.hpp"

#include <fmt/core.h>

#include "core/model/faults.hpp"
#include "core/store/service.hpp"
#include "core/support/text.hpp"
#include "posix/descriptor.hpp"
#include "real/launch/job_member.hpp"
#include "real/launch/supervisor.hpp"

namespace ranksim::real {
namespace {

using namespace detail;

constexpr int local_ranks_max = 512;

void require_injectable(const Fault& fault, const Options& options, bool is_launched) {
  const Fault::Terms& terms = fault.terms();
  const auto refuse = [&](std::string_view cause) {
    const std::string place =
        terms.file.empty() ? "" : fmt::format("{}:{}: ", terms.file, terms.line);
    throw Unsupported(fmt::format("{}the {} backend cannot inject {}: {}", place,
                                  name_of(*options.backend), fault.to_string(), cause),
                      {"", terms.line});
  };
  if (!type_of(fault).has_signal) {
    std::vector<std::string_view> names;
    for (const FaultType& type : fault_types) {
      if (type.has_signal) names.push_back(type.name);
    }
    refuse(
        fmt::format("real processes take only {}; the emulator takes all", format_choices(names)));
  }
  if (terms.start && terms.start->kind == Fault::Start::Kind::at_event)
    refuse("real events have no fixed order; start it at a time or a call");
  if (is_launched && type_of(fault).stops_ranks() && !terms.duration)
    refuse("it ends in a kill, which is not for one rank of a launcher's job to do; run it alone");
}

void run_alone(const Options& options, const Program& program, EventSink& events) {
  if (options.ranks > local_ranks_max) {
    throw TooFewPlaces(fmt::format(
        "the {} backend starts at most {} processes on one host, but the run has {} ranks",
        name_of(*options.backend), local_ranks_max, options.ranks));
  }
  const Duration epoch = monotonic_time();
  PosixPlatform platform(epoch, {}, Random(0, 0));
  const store::Service store(platform.listen(0, store_backlog));

  const Posting posting{.options = &options,
                        .program = &program,
                        .ranks = {0, options.ranks},
                        .store = store.address(),
                        .epoch = epoch,
                        .restarts = options.restarts};
  Supervisor supervisor(posting, platform);
  Timeline timeline(options, events);
  while (!supervisor.is_over()) {
    const Duration settled = supervisor.take_round();
    if (const auto& refusal = supervisor.refusal()) refusal->raise();
    timeline.add(supervisor.take_records());
    timeline.play_until(settled);
  }
  timeline.play_until(never);
}

}  // namespace

void validate_faults(const Options& options) {
  const std::optional<JobEnvironment> job = read_job_environment();
  for (const Fault& fault : options.faults) require_injectable(fault, options, job.has_value());
  if (job && options.restarts > job->restarts) {
    throw Unsupported(fmt::format(
        "restarts is {}, but restarts are the launcher's to make, and this job of {} allows {}; "
        "leave it out, or give torchrun --max-restarts {}",
        options.restarts, job->launcher, job->restarts, options.restarts));
  }
}

std::string run(const Options& options, const Program& program, EventSink& events,
                const std::function<std::string()>& conclude) {
  const std::optional<JobEnvironment> job = read_job_environment();
  // A store takes a few for each rank.
  posix::allow_descriptors();
  if (job) return run_as_member(*job, options, program, events, conclude);
  run_alone(options, program, events);
  return conclude();
}

void serve_store(const Address& address, const std::function<void(const Address&)>& on_listening) {
  posix::allow_descriptors();
  PosixPlatform platform(monotonic_time(), {address.host}, Random(0, 0));
  const store::Service store(platform.listen(address.port, store_backlog));
  on_listening(store.address());
  while (true) platform.park(never);
}

}  // namespace ranksim::real
