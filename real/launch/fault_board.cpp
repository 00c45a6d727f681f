#include "real/launch/fault_board.hpp"

#include <algorithm>

#include "core/model/call.hpp"

namespace ranksim::real {

using Moment = Fault::Start::Kind;

namespace {

bool slows(const Fault& fault, int rank) {
  return fault.kind() == Fault::Kind::slow && fault.terms().ranks[0] == rank;
}

}  // namespace

Fault::Start start_of(const Fault& fault) {
  return fault.terms().start.value_or(Fault::Start{Moment::at, 0});
}

double slowdown_of(int rank, const std::vector<Fault>& faults, const FaultBoard& board) {
  double factor = 1;
  for (std::size_t index = 0; index < faults.size(); ++index) {
    if (slows(faults[index], rank) && board[index] == FaultStage::active)
      factor *= faults[index].terms().factor;
  }
  return factor;
}

BoardHooks::BoardHooks(const std::vector<Fault>& faults, const FaultBoard& board, Doorbell doorbell,
                       detail::Platform& platform, int rank)
    : faults_(&faults),
      board_(&board),
      doorbell_(doorbell),
      platform_(&platform),
      rank_(rank),
      slowdown_timer_(
          platform.make_timer(detail::Callback::to<&BoardHooks::watch_slowdown>(this))) {
  if (std::ranges::any_of(faults, [&](const Fault& fault) { return slows(fault, rank); }))
    watch_slowdown();
}

void BoardHooks::watch_slowdown() {
  platform_->unpark();
  slowdown_timer_->set(platform_->now() + std::chrono::milliseconds(2));
}

bool BoardHooks::waits_for(std::size_t fault, Moment moment, detail::CallOrdinal ordinal) const {
  const Fault::Start start = start_of((*faults_)[fault]);
  return start.kind == moment && start.value == ordinal &&
         (*faults_)[fault].terms().ranks[0] == rank_ && (*board_)[fault] == FaultStage::waiting;
}

void BoardHooks::meet_faults(Moment moment, detail::CallOrdinal ordinal) const {
  for (std::size_t fault = 0; fault < faults_->size(); ++fault) {
    if (!waits_for(fault, moment, ordinal)) continue;
    (*board_)[fault] = FaultStage::due;
    while ((*board_)[fault] == FaultStage::due) doorbell_.ring_and_pause();
  }
}

bool BoardHooks::before_call(int, detail::CallOrdinal ordinal) {
  meet_faults(Moment::before_call, ordinal);
  return false;
}

void BoardHooks::in_call(int, detail::CallOrdinal ordinal) {
  meet_faults(Moment::during_call, ordinal);
}

detail::Tampering BoardHooks::on_send(const detail::Outgoing& transfer) {
  for (std::size_t fault = 0; fault < faults_->size(); ++fault) {
    if (waits_for(fault, Moment::during_call, transfer.call->ordinal))
      return {.interruption = transfer.bytes / 2};
  }
  return {};
}

}  // namespace ranksim::real
