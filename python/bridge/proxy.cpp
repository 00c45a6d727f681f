#include "python/bridge/proxy.hpp"

#include <sys/wait.h>

#include "core/rank/reject.hpp"
#include "core/support/text.hpp"
#include "python/bridge/call_desk.hpp"
#include "python/bridge/crew.hpp"
#include "python/bridge/failures.hpp"
#include "python/bridge/store_desk.hpp"
#include "real/posix/child_process.hpp"

namespace ranksim::python {
namespace {

using detail::Failure;
using detail::format_duration;
using State = RankProcess::State;

/// A stretch in which a rank has only slept, and looked at a store.
struct Idling {
  /// So many tell a loop from a few long sleeps.
  static constexpr int requests_min = 5000;

  Duration since{};
  Duration real_time{};
  int requests = 0;
};

/// A Resource, so that the process is killed when a fault stops its rank.
class Proxy final : public detail::RankResource {
 public:
  Proxy(detail::RankContext& owner, Crew& crew, std::unique_ptr<RankProcess> process)
      : RankResource(owner),
        crew_(&crew),
        process_(std::move(process)),
        groups_(owner),
        calls_(owner, groups_),
        stores_(owner) {}

  void run() {
    if (process_->state() == State::stuck) stop_as_stuck(crew_->patience_at_start());
    while (process_->state() == State::asking) {
      const Request request(process_->request());
      watch_for_idling(request);
      serve(request);
      process_->answer(std::exchange(reply_, {}));
      if (final_status_) {
        crew_->give_back(context->rank(), std::move(process_));
        end_with_status(*final_status_);
        return;
      }
      const Duration patience = crew_->patience();
      idling_.real_time += process_->listen(patience);
      process_->give_up();
      if (process_->state() == State::stuck) stop_as_stuck(patience);
    }
    end();
  }

 private:
  Duration now() const { return context->platform().now(); }

  void serve(const Request& request) {
    has_said_goodbye_ = false;
    for (const std::int64_t store : request["closed_stores"]) stores_.close(store);
    try {
      if (!calls_.serve(request, reply_) && !stores_.serve(request, reply_) &&
          !groups_.serve(request, reply_))
        serve_itself(request);
    } catch (const Error& error) {
      reply_.fields["error"] = describe_error(error);
    }
    reply_.fields["now"] = now().count();
    if (!request.fields.value("is_idle", false)) idling_ = {now()};
  }

  void serve_itself(const Request& request) {
    const Site site = request.options.site;
    if (request.op == "sleep") {
      context->compute(Duration(request.number("duration")), site);
    } else if (request.op == "misuse") {
      detail::reject(site, "{}", request.text("message"));
    } else if (request.op == "failing") {
      reply_.fields["is_first"] = crew_->note_failure();
      reply_.fields["is_new"] = crew_->note_exception(request.text("type"), site);
    } else if (request.op == "goodbye") {
      has_said_goodbye_ = true;
      last_failure_ = request["failure"];
      if (!request["status"].is_null()) final_status_ = request["status"];
    } else {
      detail::reject(site, "there is no request {}", request.op);
    }
  }

  /// Sleeping is free, so a loop that does nothing else would never meet the watchdog.
  void watch_for_idling(const Request& request) {
    if (!request.fields.value("is_idle", false)) return;
    const Duration timeout = std::min<Duration>(context->options().timeout, std::chrono::hours(24));
    const bool is_past_all_hope =
        ++idling_.requests > Idling::requests_min && now() - idling_.since > 2 * timeout;
    if (!is_past_all_hope && idling_.real_time <= crew_->patience()) return;
    crew_->note_stuck();
    accident_ = fmt::format("did nothing but sleep or poll for {} of virtual time",
                            format_duration(now() - idling_.since));
    perish(request.options.site);
  }

  void stop_as_stuck(Duration patience) {
    crew_->note_stuck();
    accident_ = fmt::format("made no call for {} of real time, which --patience sets",
                            format_duration(patience));
    perish(process_->show_last_stack(context->rank()));
  }

  void end() {
    if (!process_->has_attached()) {
      detail::reject({},
                     "the command ended without starting a Python that ranksim could get into; "
                     "it must pass on PYTHONPATH, and the descriptors that it was given");
    }
    const std::optional<Ending>& ending = process_->ending();
    if (ending && ending->code == CLD_EXITED && (has_said_goodbye_ || ending->status == 0)) {
      end_with_status(ending->status);
      return;
    }
    siginfo_t news{};
    if (ending) {
      news.si_pid = 1;
      news.si_code = ending->code;
      news.si_status = ending->status;
    }
    accident_ = real::describe_death(news);
    perish(process_->show_last_stack(context->rank()));
  }

  void end_with_status(int status) {
    if (status == 0) return;
    crew_->note_failure();
    const bool is_explained =
        !last_failure_.is_null() && last_failure_.value("status", status) == status;
    context->note_uncaught(is_explained
                               ? failure_from(last_failure_)
                               : Failure{.message = fmt::format("exited with status {}", status)});
  }

  /// It does not return.
  void perish(Site site) {
    crew_->note_failure();
    process_.reset();
    std::optional<detail::WaitScope> place;
    if (site.line != 0)
      place.emplace(*context, detail::WaitBegan{detail::WaitBegan::Reason::compute, site});
    context->platform().perish(accident_);
  }

  Crew* crew_;
  std::unique_ptr<RankProcess> process_;
  GroupDesk groups_;
  CallDesk calls_;
  StoreDesk stores_;
  Message reply_;
  Idling idling_{now()};

  /// Its Python has shut down in good order. A shell may yet start another.
  bool has_said_goodbye_ = false;
  /// Known early of a process that will do nothing more.
  std::optional<int> final_status_;
  Json last_failure_;
  std::string accident_;
};

}  // namespace

void stand_in_for_process(const Launcher& launcher) {
  detail::RankContext& context = detail::RankContext::require("exec", {});
  Crew& crew = Crew::of(context.job(), launcher);
  std::unique_ptr<RankProcess> process = crew.take(context);
  if (!process) detail::reject({}, "cannot start the ranks' processes");
  detail::make_resource<Proxy>(context, crew, std::move(process))->run();
}

}  // namespace ranksim::python
