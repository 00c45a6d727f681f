#pragma once

#include "bridge/protocol/shared_memory.hpp"
#include "bridge/services/gpu_service.hpp"
#include "bridge/services/mail_board.hpp"
#include "bridge/services/set_up.hpp"
#include "bridge/services/stream_service.hpp"

namespace ranksim::bridge {

/// Issues a rank's calls, which its client knows by number. A call on a GPU's tensors is work on a
/// stream, and its end is an action of the client's. The client finishes the others itself, in
/// order, and their results reach the program then.
class CallService {
 public:
  CallService(detail::RankContext& context, GroupService& groups, GpuService& gpus,
              StreamService& streams, MailBoard& mail, IdBoard& ids)
      : context_(&context),
        groups_(&groups),
        gpus_(&gpus),
        streams_(&streams),
        mail_(&mail),
        watchdog_(context),
        set_up_(context, watchdog_, ids) {}
  CallService(const CallService&) = delete;
  CallService& operator=(const CallService&) = delete;
  ~CallService();

  /// False if the request is for another service.
  bool serve(const Request& request, SharedMemory& memory, Message& reply);
  bool has_unfinished() const { return !issued_.empty(); }

 private:
  /// One request's calls. All that it owns is here, since a stopped rank destroys no locals.
  struct Pending {
    struct Call {
      detail::CallKind kind;
      detail::CallArguments arguments{};
      std::vector<Tensor> inputs{};
      std::vector<Tensor> outputs{};
      ProcessGroup::Splits input_splits{};
      ProcessGroup::Splits output_splits{};
    };

    void on_finish() { service->note_finished(*this); }

    CallService* service = nullptr;
    std::int64_t number = 0;
    std::vector<Call> calls{};
    /// The inputs and then the outputs of each call.
    std::vector<Tensor> tensors{};
    /// Null until it is issued to the engine.
    std::shared_ptr<Queue> queue{};
    Work work{};
    std::vector<std::string> scopes{};
    OnFailure on_failure = OnFailure::raise;
    /// For a call on a stream: the action that takes its results.
    std::int64_t action = 0;
    /// Under `shapes_only`, a byte for each call, as `MadeUpCalls` explains.
    std::optional<Tensor> marks{};
    /// The program waits for it with a timeout of its own.
    bool is_limited = false;
    // For a receive from any source, which is issued once a send has come for it.
    std::shared_ptr<Ticket> ticket{};
    std::string channel{};
    Message request{};
    /// Where the program read its tensor before that.
    std::optional<Site> early_read{};
  };

  void accept(const Request& request, SharedMemory& memory, Message& reply);
  /// The queue for a send or a receive outside a batch, if it can be known yet.
  void route_transfer(Pending& pending, const Request& request, Message& reply);
  void issue(Pending& pending, const Request& request);
  void place_on_stream(Pending& pending, const Request& request);
  void take_marks(const Pending& pending);
  void give_marks(const Pending& pending);
  void note_success(const Pending& pending);
  void note_finished(Pending& pending);
  void await_on_stream(const Request& request);
  void serve_set_up(const Request& request);
  void await_sender(const Request& request, Message& reply);
  void finish(Pending& pending, Site site, bool is_abandoned, Json& error);
  void finish_buffered_sends(Queue& queue, Site site);
  void forget(const Pending& pending);
  void name_oldest(const Request& request, Message& reply) const;

  detail::RankContext* context_;
  GroupService* groups_;
  GpuService* gpus_;
  StreamService* streams_;
  MailBoard* mail_;
  Watchdog watchdog_;
  SetUp set_up_;
  /// Calls on streams that have succeeded, and are yet to be forgotten.
  std::vector<std::int64_t> delivered_;
  std::map<std::int64_t, Pending> pending_;
  std::int64_t accepted_ = 0;
  /// Those of `pending_` that the engine has, under each of their *scopes*: their group, and ""
  /// for all.
  std::set<std::pair<std::string, std::int64_t>> issued_;
  /// Those that have no sender yet, by channel. Sends go to them in this order.
  std::set<std::pair<std::string, std::int64_t>> unmatched_;
};

}  // namespace ranksim::bridge
