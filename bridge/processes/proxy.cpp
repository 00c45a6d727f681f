// The program of a rank's fiber: it makes the calls that the rank's process asks for, and ends as
// that does.
#include <sys/wait.h>

#include <exception>

#include "bridge/processes/process_set.hpp"
#include "bridge/protocol/facts.hpp"
#include "bridge/protocol/failures.hpp"
#include "bridge/services/call_service.hpp"
#include "bridge/services/value_service.hpp"
#include "core/model/remark.hpp"
#include "core/support/reject.hpp"
#include "core/support/text.hpp"
#include "posix/interruption.hpp"

namespace ranksim::bridge {
namespace {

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
  Proxy(detail::RankContext& owner, const Launcher& launcher, ProcessSet& process_set,
        std::unique_ptr<RankProcess> process)
      : RankResource(owner),
        launcher_(&launcher),
        process_set_(&process_set),
        process_(std::move(process)),
        groups_(owner),
        gpus_(owner, process_set.gpus()),
        streams_(owner, detail::Callback::to<&Proxy::hand_over_actions>(this)),
        calls_(owner, groups_, gpus_, streams_, process_set.mail(), process_set.ids()),
        stores_(owner, process_set.files()) {}
  Proxy(const Proxy&) = delete;
  Proxy& operator=(const Proxy&) = delete;
  ~Proxy() override {
    // Or else a fault would cut its computing short at no fixed point.
    process_set_->turns().finish_through(this);
    process_set_->workers().erase(client_id_);
    if (process_ && process_->state() != State::ended) process_set_->roster().freeze_starter();
  }

  void run() {
    remark(detail::ProcessStarted{process_->claim().has_value(), launcher_->client().language()});
    if (posix::Interruption::is_pending()) stop_where_it_is();
    if (process_->state() == State::stuck)
      stop_as_stuck(process_set_->roster().patience_at_start());
    while (process_->state() == State::asking) {
      remark_on_worlds();
      if (process_->client_id() != client_id_ && !follow_to_next_client()) return;
      if (!serve_request()) {
        if (context->has_thrown()) return;
        break;
      }
      if (is_dismissed()) return;
      answer();
      if (final_status_) {
        process_set_->roster().give_back(context->rank(), std::move(process_));
        end_with_status(*final_status_);
        return;
      }
      // Its shell may be waiting for the other ranks, which it has started too.
      if (has_said_goodbye_ && !process_->claim() && !process_set_->workers().empty()) {
        process_set_->roster().dismiss(context->rank(), std::move(process_));
        end_with_status(last_failure_.is_null() ? 0 : last_failure_.value("status", 1));
        return;
      }
      if (!let_it_compute()) return;
    }
    remark_on_worlds();
    end();
  }

 private:
  Duration now() const { return context->platform().now(); }

  /// False if the process has ended meanwhile, or has been ended.
  bool serve_request() {
    request_ = process_->take_request();
    work_log_.clear();
    if (request_.fields.value("has_work_log", false) && !request_.blobs.empty()) {
      work_log_ = std::move(request_.blobs.back());
      request_.blobs.pop_back();
    }
    // The program knows nothing of such a request, so it is no sign of life.
    if (!request_.fields.value("is_unasked", false)) silence_ = {};
    const Request request(request_);
    watch_for_idling(request);
    try {
      // What has come up while it was computing, such as the watchdog's strike, comes first.
      context->sleep_until(now());
      serve(request);
    } catch (const ProcessEnded&) {
      if (context->has_thrown()) process_set_->note_failure();
      return false;
    }
    return true;
  }

  void answer() {
    Turns& turns = process_set_->turns();
    // Once it has said goodbye, it can no longer wait for its turn.
    if (has_said_goodbye_) turns.finish_all();
    turns.make_room();
    reply_.fields["has_turn"] = turns.is_empty();
    process_->answer(std::exchange(reply_, {}));
  }

  /// Until its next request takes effect. False if the process has turned out to start workers.
  bool let_it_compute() {
    Turns& turns = process_set_->turns();
    turns.join(detail::Callback::to<&Proxy::hear_out>(this));
    // The others must not go on while it may yet take their places.
    if (process_set_->roster().is_undecided()) {
      turns.finish_through(this);
      if (is_dismissed()) return false;
    }
    // The context would do its chores meanwhile, and those need the process.
    const Duration end = context->deadline_in(has_said_goodbye_ ? Duration{} : host_time);
    while (now() < end) context->platform().park(end);
    turns.finish_through(this);
    return take_stock();
  }

  void hand_over_actions() {
    process_->answer({{{"due", streams_.take_due()}, {"is_interim", true}}});
    hear_out();
    if (!take_stock() || process_->state() != State::asking) throw ProcessEnded{};
  }

  bool is_dismissed() {
    if (!process_set_->roster().is_no_rank_after_all(context->rank())) return false;
    remark(detail::ProcessDismissed{});
    process_set_->roster().dismiss(context->rank(), std::move(process_));
    return true;
  }

  /// Blocks in real time while the process computes. The fiber may be any rank's, or none.
  void hear_out() {
    detail::RankContext* const running = detail::RankContext::current();
    detail::RankContext::set_current(nullptr);
    try {
      listen_patiently();
    } catch (...) {
      protocol_error_ = std::current_exception();
      process_->give_up();
    }
    detail::RankContext::set_current(running);
  }

  void listen_patiently() {
    constexpr Duration look_interval = std::chrono::milliseconds(20);
    constexpr Duration time_to_finish = std::chrono::seconds(1);
    patience_ = process_set_->patience();
    const double share = process_set_->turns().share_of_a_core();
    while (process_->state() == State::running && silence_ < patience_ && !is_interrupted_) {
      const Duration wait = process_->listen(look_interval);
      const Duration spent =
          process_->own_part_of(std::chrono::duration_cast<Duration>(wait * share));
      idling_.real_time += spent;
      silence_ += spent;
      if (process_set_->roster().is_no_rank_after_all(context->rank())) return;
      if (process_->state() != State::running) return;
      is_interrupted_ =
          posix::Interruption::is_pending() && wait >= look_interval && silence_ >= time_to_finish;
      if (launcher_->workspace().is_building()) silence_ = {};
    }
    process_->give_up();
    if (process_->state() == State::stuck) process_set_->note_stuck();
  }

  /// After `hear_out`, on this rank's fiber. False if the process has turned out to start workers.
  bool take_stock() {
    if (protocol_error_) std::rethrow_exception(std::exchange(protocol_error_, nullptr));
    if (is_dismissed()) return false;
    if (is_interrupted_) context->pause_for(no_timeout, process_->show_last_stack(context->rank()));
    if (process_->state() == State::stuck) stop_as_stuck(patience_);
    return true;
  }

  /// The run is about to end as interrupted. Unless the process is asking, it does not return.
  void stop_where_it_is() {
    if (process_->state() != State::running) return;
    process_->give_up();
    context->pause_for(no_timeout, process_->show_last_stack(context->rank()));
  }

  /// A shell has started another, and may have hidden how the last one ended. False if that failed.
  bool follow_to_next_client() {
    const int status = launcher_->workspace().take_exit_status(client_id_).value_or(0);
    client_id_ = process_->client_id();
    streams_.forget_client();
    if (std::exchange(has_made_calls_, false) && !has_said_goodbye_) perish_unseen();
    end_with_status(status);
    return status == 0;
  }

  void perish_unseen() {
    accident_ = launcher_->client().words().ended_unseen;
    perish(process_->show_last_stack(context->rank()));
  }

  template <class Detail>
  void remark(const Detail& detail) const {
    context->job().events->hear({context->rank(), detail});
  }

  void remark_on_worlds() const {
    for (const Json& world : process_->take_worlds()) {
      const std::vector<int> members = world.at("members");
      remark(detail::WorldFormed{members, text_in(world, "terms"), site_from(world.at("site"))});
    }
  }

  void pass_on_facts(const Request& request) const {
    if (!request.fields.contains("facts")) return;
    for (const Json& told : request["facts"]) {
      const detail::Fact fact = fact_from(told);
      remark(detail::FactTold{&fact});
    }
  }

  void serve(const Request& request) {
    has_said_goodbye_ = false;
    const bool is_its_own_affair = request.op == "sleep" || request.op == "streams";
    has_made_calls_ |= !is_its_own_affair;
    if (process_->has_initialised() ||
        (!is_its_own_affair && request.op != "goodbye" && request.op != "failing"))
      process_set_->roster().decide_on_ranks();
    for (const std::int64_t store : request["closed_stores"]) stores_.close(store);
    gpus_.note_memory(request);
    try {
      streams_.replay(work_log_);
      pass_on_facts(request);
      if (!calls_.serve(request, process_->memory(), reply_) && !streams_.serve(request, reply_) &&
          !stores_.serve(request, reply_) && !groups_.serve(request, reply_) &&
          !serve_values(request, *context))
        serve_itself(request);
    } catch (const Error& error) {
      reply_.fields["error"].update(describe_error(error));
    } catch (const Json::exception& error) {
      detail::reject({}, "the client's request '{}' is malformed: {}", request.op, error.what());
    }
    gpus_.tell_of_others(request, reply_);
    if (std::vector<std::int64_t> due = streams_.take_due(); !due.empty())
      reply_.fields["due"] = std::move(due);
    reply_.fields["now"] = now().count();
    reply_.fields["has_unfinished"] = calls_.has_unfinished();
    if (!request.fields.value("is_idle", false)) idling_ = {now()};
  }

  void serve_itself(const Request& request) {
    const Site site = request.options.site;
    if (request.op == "sleep") {
      context->compute(Duration(request.number("duration")), site);
    } else if (request.op == "look_for_worker") {
      reply_.fields["is_running"] = process_set_->workers().contains(request["pid"]);
    } else if (request.op == "misuse") {
      detail::reject(site, "{}", request.text("message"));
    } else if (request.op == "failing") {
      reply_.fields["is_first"] = process_set_->note_failure();
      reply_.fields["is_new"] = process_set_->note_exception(request.text("type"), site);
    } else if (request.op == "skip") {
      context->emit(detail::TestSkipped{request.text("reason"), site});
    } else if (request.op == "goodbye") {
      if (request.fields.value("is_cut_short", false)) remark(detail::ProcessCutShort{site});
      has_said_goodbye_ = true;
      last_failure_ = request["failure"];
      if (!request["status"].is_null()) final_status_ = request["status"];
      if (!last_failure_.is_null()) process_set_->roster().freeze_starter();
    } else if (request.op != "muster") {
      detail::reject(site, "there is no request {}", request.op);
    }
  }

  /// Sleeping is free, so a loop that does nothing else would never meet the watchdog.
  void watch_for_idling(const Request& request) {
    if (!request.fields.value("is_idle", false)) return;
    const Duration timeout = std::min<Duration>(context->options().timeout, std::chrono::hours(24));
    const bool is_past_all_hope =
        ++idling_.requests > Idling::requests_min && now() - idling_.since > 2 * timeout;
    if (!is_past_all_hope && idling_.real_time <= process_set_->patience()) return;
    process_set_->note_stuck();
    accident_ = fmt::format("did nothing but sleep or poll for {} of virtual time",
                            format_duration(now() - idling_.since));
    perish(request.options.site);
  }

  void stop_as_stuck(Duration patience) {
    process_set_->note_stuck();
    accident_ = fmt::format("made no call for {} of real time, which --patience sets",
                            format_duration(patience));
    perish(process_->show_last_stack(context->rank()));
  }

  void end() {
    if (!process_->has_attached())
      detail::reject({}, "{}", launcher_->client().words().never_attached);
    posix::Ending ending = process_->ending();
    // Only its parent hears how a client ends, and may hide it, so it leaves word.
    const std::optional<int> status =
        launcher_->workspace().take_exit_status(process_->client_id());
    if (status && (*status != 0 || process_->claim())) ending = {CLD_EXITED, *status};
    if (ending.is_exit() && (has_said_goodbye_ || ending.status == 0)) {
      if (!has_said_goodbye_ && (has_made_calls_ || process_->has_initialised())) perish_unseen();
      end_with_status(ending.status);
      return;
    }
    accident_ = ending.describe();
    perish(process_->show_last_stack(context->rank()));
  }

  void end_with_status(int status) {
    if (status == 0) return;
    process_set_->note_failure();
    context->note_uncaught(failure_for_status(status, last_failure_));
  }

  /// It does not return.
  void perish(Site site) {
    process_set_->note_failure();
    process_.reset();
    std::optional<detail::WaitScope> place;
    if (site.line != 0)
      place.emplace(*context, detail::WaitBegan{detail::WaitBegan::Reason::compute, site});
    context->platform().perish(accident_);
  }

  const Launcher* launcher_;
  ProcessSet* process_set_;
  std::unique_ptr<RankProcess> process_;
  pid_t client_id_ = process_->client_id();
  GroupService groups_;
  GpuService gpus_;
  StreamService streams_;
  CallService calls_;
  StoreService stores_;
  Message request_;
  std::string work_log_;
  Message reply_;
  /// The real time since the program last made a call.
  Duration silence_{};
  /// What it was last given.
  Duration patience_{};
  bool is_interrupted_ = false;
  std::exception_ptr protocol_error_;
  Idling idling_{now()};

  bool has_made_calls_ = false;
  /// Its client has shut down in good order. A shell may yet start another.
  bool has_said_goodbye_ = false;
  /// Known early of a process that will do nothing more.
  std::optional<int> final_status_;
  Json last_failure_;
  std::string accident_;
};

}  // namespace

detail::Program Launcher::program() const {
  return [this](Rank&) {
    detail::RankContext& context = detail::RankContext::require("exec", {});
    context.platform().excuse_silence();
    ProcessSet& process_set = ProcessSet::of(context.job(), *this);
    if (std::unique_ptr<RankProcess> process = process_set.take(context))
      detail::make_resource<Proxy>(context, *this, process_set, std::move(process))->run();
    process_set.note_end(context);
  };
}

}  // namespace ranksim::bridge
