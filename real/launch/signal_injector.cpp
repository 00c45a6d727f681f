#include "real/launch/signal_injector.hpp"

#include <algorithm>

namespace ranksim::real {

using namespace detail;

SignalInjector::SignalInjector(const Posting& posting, std::deque<RankProcess>& processes)
    : posting_(&posting),
      faults_(&posting.options->faults),
      processes_(&processes),
      board_(faults_->size()),
      ends_(faults_->size(), never) {
  for (const Fault& fault : *faults_)
    has_timed_faults_ |= start_of(fault).kind == Fault::Start::Kind::at;
}

RankProcess* SignalInjector::victim_of(std::size_t fault) const {
  const auto victim =
      std::ranges::find(*processes_, (*faults_)[fault].terms().ranks[0], &RankProcess::rank);
  return victim == processes_->end() ? nullptr : &*victim;
}

Duration SignalInjector::start_time_of(std::size_t fault) const {
  const Fault::Start start = start_of((*faults_)[fault]);
  return zero_ && start.kind == Fault::Start::Kind::at ? after(*zero_, Duration(start.value))
                                                       : never;
}

Duration SignalInjector::act() {
  const auto is_starting = [](const RankProcess& process) {
    return process.is_alive() && process.channel().stage == Channel::Stage::starting;
  };
  const bool opens_gate = keeps_ranks_at_gate() && std::ranges::none_of(*processes_, is_starting);
  if (opens_gate) zero_ = posting_->now();

  Duration next = never;
  for (std::size_t fault = 0; fault < faults_->size(); ++fault) {
    RankProcess* const victim = victim_of(fault);
    if (victim == nullptr) continue;
    const FaultStage stage = board_[fault];
    const Duration now = posting_->now();
    if (stage == FaultStage::due || (stage == FaultStage::waiting && start_time_of(fault) <= now)) {
      strike(fault, *victim);
    } else if (stage == FaultStage::active && ends_[fault] <= now) {
      heal(fault, *victim);
    }
    if (board_[fault] == FaultStage::waiting) next = std::min(next, start_time_of(fault));
    if (board_[fault] == FaultStage::active) next = std::min(next, ends_[fault]);
  }
  for (RankProcess& process : *processes_) {
    auto at_gate = Channel::Stage::at_gate;
    if (opens_gate)
      process.channel().stage.compare_exchange_strong(at_gate, Channel::Stage::running);
    next = std::min(next, throttle(process));
  }
  return next;
}

void SignalInjector::strike(std::size_t fault, RankProcess& victim) {
  const Fault::Terms& terms = (*faults_)[fault].terms();
  if (!victim.is_running()) {
    board_[fault] = FaultStage::over;
    return;
  }
  // Before the signal, and so before any error that it causes.
  const Duration now = posting_->now();
  if (terms.kind == Fault::Kind::crash) victim.kill();
  if (terms.kind == Fault::Kind::hang) victim.stop();
  ends_[fault] = after(now, terms.duration.value_or(never));
  victim.record(now, FaultFired{nullptr, fault, ends_[fault]});
  if (terms.kind != Fault::Kind::slow) victim.record(now, RankLost{});
  board_[fault] = terms.kind == Fault::Kind::crash ? FaultStage::over : FaultStage::active;
}

void SignalInjector::heal(std::size_t fault, RankProcess& victim) {
  board_[fault] = FaultStage::over;
  if ((*faults_)[fault].kind() != Fault::Kind::hang || !victim.is_alive()) return;
  if (!has_stopped(victim.rank())) victim.record(posting_->now(), RankResumed{});
  victim.resume();
}

bool SignalInjector::hangs(int rank, Duration until) const {
  for (std::size_t fault = 0; fault < faults_->size(); ++fault) {
    const Fault::Terms& terms = (*faults_)[fault].terms();
    if (terms.kind == Fault::Kind::hang && terms.ranks[0] == rank &&
        board_[fault] == FaultStage::active && ends_[fault] >= until)
      return true;
  }
  return false;
}

// `compute` stretches its own sleep, and a rank in a call is not slow, so neither is stopped.
Duration SignalInjector::throttle(RankProcess& process) {
  constexpr Duration run_time = std::chrono::milliseconds(2);
  const double factor = slowdown_of(process.rank(), *faults_, board_);
  if (factor == 1 && !slices_.contains(process.rank())) return never;

  const Duration now = posting_->now();
  Slice& slice =
      slices_.try_emplace(process.rank(), Slice{false, now, now + run_time}).first->second;
  if (now < slice.end && factor > 1) return slice.end;
  if (slice.is_stop) process.resume();
  if (factor == 1) {
    slices_.erase(process.rank());
    return never;
  }
  if (slice.is_stop || !process.is_running() ||
      process.channel().activity != Channel::Activity::own_code) {
    slice = {false, now, now + run_time};
  } else {
    process.stop();
    const auto ran = static_cast<double>((now - slice.since).count());
    slice = {true, now, after(now, from_nanoseconds(ran * (factor - 1)))};
  }
  return slice.end;
}

void SignalInjector::forget_processes() {
  slices_.clear();
  for (std::size_t fault = 0; fault < faults_->size(); ++fault) {
    if ((*faults_)[fault].kind() == Fault::Kind::hang && board_[fault] == FaultStage::active)
      board_[fault] = FaultStage::over;
    if (board_[fault] == FaultStage::due) board_[fault] = FaultStage::waiting;
  }
}

}  // namespace ranksim::real
