#pragma once

#include <atomic>
#include <ranksim/options.hpp>

#include "core/platform/fault_hooks.hpp"
#include "core/platform/platform.hpp"
#include "posix/shared_memory.hpp"
#include "real/launch/channel.hpp"

namespace ranksim::real {

/// The stage of each of `Options::faults`, which ranks and their supervisor share. A rank that
/// reaches a fault's call makes it `due`, and stands still until the supervisor has struck.
enum class FaultStage { waiting, due, active, over };
using FaultBoard = posix::SharedArray<std::atomic<FaultStage>>;

/// Unless told otherwise, a fault starts with the run.
Fault::Start start_of(const Fault& fault);
/// The product of the rank's `slow` faults that are active.
double slowdown_of(int rank, const std::vector<Fault>& faults, const FaultBoard& board);

/// A rank's side of the board.
class BoardHooks final : public detail::FaultHooks {
 public:
  BoardHooks(const std::vector<Fault>& faults, const FaultBoard& board, Doorbell doorbell,
             detail::Platform& platform, int rank);

  bool before_call(int rank, detail::CallOrdinal ordinal) override;
  void before_data(int, const detail::Call&) override {}
  detail::Tampering on_send(const detail::Outgoing& transfer) override;
  void in_call(int rank, detail::CallOrdinal ordinal) override;
  double slowdown(int rank) const override { return slowdown_of(rank, *faults_, *board_); }

 private:
  bool waits_for(std::size_t fault, Fault::Start::Kind moment, detail::CallOrdinal ordinal) const;
  void meet_faults(Fault::Start::Kind moment, detail::CallOrdinal ordinal) const;
  void watch_slowdown();

  const std::vector<Fault>* faults_;
  const FaultBoard* board_;
  Doorbell doorbell_;
  detail::Platform* platform_;
  int rank_;
  std::unique_ptr<detail::Timer> slowdown_timer_;
};

}  // namespace ranksim::real
