#include "emulator/faults/injector.hpp"

#include <algorithm>
#include <cmath>

#include "core/model/call.hpp"
#include "core/model/faults.hpp"
#include "core/numerics/magnitude.hpp"
#include "core/platform/device.hpp"
#include "core/support/random_streams.hpp"
#include "emulator/network/connection.hpp"

namespace ranksim::emulator {
namespace {

using namespace detail;
using Moment = Fault::Start::Kind;

/// These act on a call's data, so they must be ready before any of it moves.
bool alters_data(Fault::Kind kind) { return type_of(kind).target == FaultType::Target::data; }

Fault::Start start_of(const Fault& fault) {
  Fault::Start start = fault.terms().start.value_or(Fault::Start{Moment::at, 0});
  if (start.kind == Moment::during_call && alters_data(fault.kind()))
    start.kind = Moment::before_call;
  return start;
}

}  // namespace

Injector::Entry::Entry(Injector& owner, const PlannedFault& planned, Random stream)
    : injector(&owner),
      place(owner.entries_.size()),
      fault(planned.fault),
      origin(planned.origin),
      ranks(ranks_hit_by(fault, *owner.options_)),
      start(start_of(fault)),
      random(stream),
      timer(owner.network_->scheduler(), Callback::to<&Entry::on_timer>(this)) {}

bool Injector::Entry::waits_for(Moment moment, int rank, CallOrdinal ordinal) const {
  if (stage != Stage::waiting || start.kind != moment || start.value != ordinal) return false;
  if (type_of(fault).takes(FaultKey::from)) return rank == fault.terms().ranks[0];
  return ranks.empty() || std::ranges::binary_search(ranks, rank);
}

Injector::Injector(const std::vector<PlannedFault>& plan, const Options& options,
                   std::uint64_t seed, Network& network, Launcher& launcher)
    : options_(&options), network_(&network), launcher_(&launcher) {
  for (const PlannedFault& planned : plan) {
    const auto index = static_cast<int>(entries_.size());
    Entry& entry =
        entries_.emplace_back(*this, planned, random_stream(seed, Subsystem::faults, index));
    if (entry.start.kind == Moment::at_event) {
      by_event_.emplace(entry.start.value, &entry);
    } else if (entry.start.kind != Moment::at) {
      by_call_[{entry.start.kind, entry.start.value}].push_back(&entry);
    } else if (type_of(entry.fault).stops_ranks() && entry.ranks.size() == 1) {
      by_rank_.emplace(entry.ranks[0], &entry);
    }
  }
  network.on_connection = [this](Connection& connection) {
    for (Entry* const entry : active(Fault::Kind::reset)) reset_if_between(*entry, connection);
  };
  launcher.launch(this, Callback::to<&Injector::on_restart>(this));
  for (Entry& entry : entries_) {
    if (entry.start.kind != Moment::at) continue;
    if (entry.start.value == 0) {
      start(entry);
    } else {
      entry.timer.run_at(Duration(entry.start.value));
    }
  }
}

std::span<Injector::Entry* const> Injector::waiting_for(Moment moment, CallOrdinal ordinal) const {
  const auto found = by_call_.find({moment, ordinal});
  return found == by_call_.end() ? std::span<Entry* const>() : found->second;
}

std::vector<Injector::Entry*> Injector::active(Fault::Kind kind) const {
  std::vector<Entry*> found;
  for (auto each = active_.lower_bound({kind, 0});
       each != active_.end() && each->first.first == kind; ++each)
    found.push_back(each->second);
  return found;
}

void Injector::set_stage(Entry& entry, Entry::Stage stage) {
  entry.stage = stage;
  if (stage == Entry::Stage::active) {
    active_.emplace(std::pair(entry.fault.kind(), entry.place), &entry);
  } else {
    active_.erase({entry.fault.kind(), entry.place});
  }
}

bool Injector::start_by_call(Moment moment, int rank, CallOrdinal ordinal) {
  bool has_started_any = false;
  for (Entry* const entry : waiting_for(moment, ordinal)) {
    // Once the rank has crashed, the others are left for its next attempt.
    if (!entry->waits_for(moment, rank, ordinal) || launcher_->running(rank) == nullptr) continue;
    entry->first_call = ordinal;
    start(*entry);
    has_started_any = true;
  }
  return has_started_any;
}

void Injector::start_by_events(std::uint64_t events) {
  std::vector<Entry*> due;
  while (!by_event_.empty() && by_event_.begin()->first <= events)
    due.push_back(by_event_.extract(by_event_.begin()).mapped());
  std::ranges::sort(due, {}, &Entry::place);
  for (Entry* const entry : due) start(*entry);
}

bool Injector::before_call(int rank, CallOrdinal ordinal) {
  return start_by_call(Moment::before_call, rank, ordinal) && network_->node(rank).hold.is_held();
}

void Injector::in_call(int rank, CallOrdinal ordinal) {
  start_by_call(Moment::during_call, rank, ordinal);
}

bool Injector::awaits_call(CallOrdinal ordinal) const {
  // A rank that crashes as it comes to its next call may have yet to send the end of this one.
  const auto is_crash = [](const Entry* entry) {
    return entry->fault.kind() == Fault::Kind::crash;
  };
  return !waiting_for(Moment::during_call, ordinal).empty() ||
         std::ranges::any_of(waiting_for(Moment::before_call, ordinal + 1), is_crash);
}

Duration Injector::next_strike(int rank) const {
  Duration next = never;
  for (auto [each, end] = by_rank_.equal_range(rank); each != end; ++each) {
    const Entry& entry = *each->second;
    if (entry.stage == Entry::Stage::waiting) next = std::min(next, Duration(entry.start.value));
  }
  return next;
}

void Injector::start(Entry& entry) {
  const Fault::Terms& terms = entry.fault.terms();
  if (type_of(entry.fault).target == FaultType::Target::process &&
      launcher_->running(terms.ranks[0]) == nullptr) {
    set_stage(entry, launcher_->is_restarting() ? Entry::Stage::deferred : Entry::Stage::over);
    return;
  }
  set_stage(entry, Entry::Stage::active);
  entry.end = after(network_->now(), terms.duration.value_or(never));
  entry.timer.run_at(entry.end);
  Conditions& conditions = network_->conditions();
  conditions.forget_healed(network_->now());
  switch (terms.kind) {
    case Fault::Kind::crash:
      report_lost(entry);
      launcher_->running(terms.ranks[0])->crash();
      break;
    case Fault::Kind::host_down: conditions.cut(entry.ranks, false, entry.end); [[fallthrough]];
    case Fault::Kind::hang:
      for (const int rank : entry.ranks) network_->node(rank).hold.acquire();
      report_lost(entry);
      break;
    case Fault::Kind::slow: launcher_->running(terms.ranks[0])->unpark(); break;
    case Fault::Kind::partition: conditions.cut(entry.ranks, terms.one_way, entry.end); break;
    case Fault::Kind::link:
      conditions.degrade(terms.ranks[0], terms.ranks[1], terms.link, entry.end);
      break;
    case Fault::Kind::store_down:
      conditions.close(launcher_->program_store(), entry.end);
      for (Connection* const connection : network_->connections()) {
        if (connection->is_open() && connection->server() == launcher_->program_store())
          connection->reset();
      }
      break;
    // These fire only when they find something to act on.
    case Fault::Kind::reset:
      for (Connection* const connection : network_->connections())
        reset_if_between(entry, *connection);
      return;
    case Fault::Kind::corrupt:
    case Fault::Kind::nan:
    case Fault::Kind::random: return;
  }
  fire(entry);
}

std::size_t Injector::fire(Entry& entry) {
  const bool strikes_once = entry.end == never && type_of(entry.fault).strikes_once;
  if (strikes_once) set_stage(entry, Entry::Stage::over);
  if (!entry.number) {
    entry.number = network_->announce(
        {&entry.fault, entry.origin, strikes_once ? network_->now() : entry.end});
  }
  return *entry.number;
}

void Injector::report_lost(Entry& entry) {
  const std::size_t number = fire(entry);
  for (const int rank : entry.ranks) {
    Process* const process = launcher_->running(rank);
    if (process == nullptr) continue;
    network_->emit(rank, RankLost{number});
    if (entry.end == never && type_of(entry.fault).holds_ranks()) process->give_up_on();
  }
}

void Injector::heal(Entry& entry) {
  set_stage(entry, Entry::Stage::over);
  const bool has_held = type_of(entry.fault).holds_ranks();
  if (!has_held && entry.fault.kind() != Fault::Kind::slow) return;
  for (const int rank : entry.ranks) {
    Process* const process = launcher_->running(rank);
    Hold& hold = network_->node(rank).hold;
    if (has_held) hold.release();
    if (process == nullptr || hold.is_held()) continue;
    if (has_held) {
      network_->emit(rank, RankResumed{});
    } else {
      process->unpark();
    }
  }
}

void Injector::reset_if_between(Entry& entry, Connection& connection) {
  if (!connection.is_open() || !std::ranges::is_permutation(connection.ranks(), entry.ranks))
    return;
  fire(entry);
  connection.reset();
}

// A hang has ended with its process. What is wrong with a machine or the network stays.
void Injector::on_restart() {
  for (Entry& entry : entries_) {
    entry.first_call = 0;
    if (entry.stage != Entry::Stage::active || !type_of(entry.fault).holds_ranks()) continue;
    if (type_of(entry.fault).target != FaultType::Target::process) {
      report_lost(entry);
      continue;
    }
    set_stage(entry, Entry::Stage::over);
    entry.timer.cancel();
    for (const int rank : entry.ranks) network_->node(rank).hold.release();
  }
  for (Entry& entry : entries_) {
    if (entry.stage == Entry::Stage::deferred) start(entry);
  }
}

bool Injector::may_change_inputs() const { return !active(Fault::Kind::nan).empty(); }

void Injector::before_data(int rank, const Call& call) {
  if (!is_floating_point(call.dtype)) return;
  for (Entry* const entry : active(Fault::Kind::nan)) {
    if (entry->ranks[0] != rank || call.ordinal < entry->first_call) continue;
    const auto count = static_cast<std::uint64_t>(total_count(call.sources()));
    if (count == 0) return;
    const auto element = static_cast<std::int64_t>(entry->random.below(count));
    host_device().fill(element_at(call.sources(), call.dtype, element), call.dtype,
                       to_element(std::nan(""), call.dtype), 1);
    network_->emit(rank, InputPoisoned{fire(*entry)});
  }
}

Tampering Injector::on_send(const Outgoing& transfer) {
  Tampering tampering;
  const Call& call = *transfer.call;
  for (Entry* const entry : waiting_for(Moment::during_call, call.ordinal)) {
    if (entry->waits_for(Moment::during_call, transfer.from, call.ordinal))
      tampering.interruption = entry->random.below(transfer.bytes);
  }
  for (Entry* const entry : active(Fault::Kind::corrupt)) {
    const std::vector<int>& ends = entry->fault.terms().ranks;
    if (transfer.has_tensor_data && !tampering.flipped_bit && ends[0] == transfer.from &&
        ends[1] == transfer.to && call.ordinal >= entry->first_call) {
      const std::uint64_t bit = entry->random.below(8 * transfer.bytes);
      tampering.flipped_bit = bit;
      network_->emit(transfer.from,
                     BitFlipped{fire(*entry), transfer.to, transfer.group, &call, bit});
    }
  }
  return tampering;
}

double Injector::slowdown(int rank) const {
  double factor = 1;
  for (const Entry* const entry : active(Fault::Kind::slow)) {
    if (entry->ranks[0] == rank) factor *= entry->fault.terms().factor;
  }
  return factor;
}

}  // namespace ranksim::emulator
