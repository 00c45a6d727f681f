#pragma once

#include "bridge/protocol/shared_memory.hpp"
#include "bridge/services/gpu_service.hpp"
#include "bridge/services/mail_board.hpp"

namespace ranksim::bridge {

/// Issues a rank's calls, which its client knows by number, and finishes them in order. A result
/// reaches the program when its call is finished.
class CallService {
 public:
  CallService(detail::RankContext& context, GroupService& groups, GpuService& gpus, MailBoard& mail)
      : context_(&context), groups_(&groups), gpus_(&gpus), mail_(&mail) {}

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

    std::int64_t number = 0;
    std::vector<Call> calls{};
    /// The inputs and then the outputs of each call.
    std::vector<Tensor> tensors{};
    /// Null until it is issued to the engine.
    std::shared_ptr<Queue> queue{};
    Work work{};
    std::vector<std::string> scopes{};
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
  void await_sender(const Request& request, Message& reply);
  void finish(Pending& pending, Site site, bool is_abandoned, Json& error);
  void finish_buffered_sends(Queue& queue, Site site);
  void forget(const Pending& pending);
  void name_oldest(const Request& request, Message& reply) const;

  detail::RankContext* context_;
  GroupService* groups_;
  GpuService* gpus_;
  MailBoard* mail_;
  std::map<std::int64_t, Pending> pending_;
  std::int64_t accepted_ = 0;
  /// Those of `pending_` that the engine has, under each of their *scopes*: their group, their GPU,
  /// and "" for all.
  std::set<std::pair<std::string, std::int64_t>> issued_;
  /// Those that have no sender yet, by channel. Sends go to them in this order.
  std::set<std::pair<std::string, std::int64_t>> unmatched_;
};

}  // namespace ranksim::bridge
