#include "emulator/faults/injector.hpp"

#include <algorithm>
#include <cmath>

#include "core/fault/rules.hpp"
#include "core/group/call.hpp"
#include "core/numerics/magnitude.hpp"
#include "core/platform/device.hpp"
#include "core/rank/random_streams.hpp"
#include "emulator/network/connection.hpp"

namespace ranksim::emulator {
namespace {

using namespace detail;
using Kind = Fault::Kind;
using Moment = Fault::Start::Kind;

/// These act on a call's data, so they must be ready before any of it moves.
bool alters_data(Kind kind) { return kind == Kind::corrupt || kind == Kind::nan; }

Fault::Start start_of(const Fault& fault) {
  Fault::Start start = fault.terms().start.value_or(Fault::Start{Moment::at, 0});
  if (start.kind == Moment::during_call && alters_data(fault.kind()))
    start.kind = Moment::before_call;
  return start;
}

}  // namespace

Injector::Entry::Entry(Injector& owner, const PlannedFault& planned, Random stream)
    : injector(&owner),
      fault(planned.fault),
      origin(planned.origin),
      ranks(ranks_hit_by(fault, *owner.options_)),
      start(start_of(fault)),
      random(stream),
      timer(owner.network_->scheduler(), Callback::to<&Entry::on_timer>(this)) {}

bool Injector::Entry::waits_for(Moment moment, int rank, CallOrdinal ordinal) const {
  if (stage != Stage::waiting || start.kind != moment || start.value != ordinal) return false;
  if (fault.kind() == Kind::corrupt) return rank == fault.terms().ranks[0];
  return ranks.empty() || std::ranges::binary_search(ranks, rank);
}

Injector::Injector(const std::vector<PlannedFault>& plan, const Options& options,
                   std::uint64_t seed, Network& network, Launcher& launcher)
    : options_(&options), network_(&network), launcher_(&launcher) {
  for (const PlannedFault& planned : plan) {
    const auto index = static_cast<int>(entries_.size());
    entries_.emplace_back(*this, planned, random_stream(seed, Subsystem::faults, index));
  }
  network.on_connection = [this](Connection& connection) {
    for (Entry& entry : entries_) {
      if (entry.is_active(Kind::reset)) reset_if_between(entry, connection);
    }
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

bool Injector::start_by_call(Moment moment, int rank, CallOrdinal ordinal) {
  bool has_started_any = false;
  for (Entry& entry : entries_) {
    // Once the rank has crashed, the others are left for its next attempt.
    if (!entry.waits_for(moment, rank, ordinal) || launcher_->running(rank) == nullptr) continue;
    entry.first_call = ordinal;
    start(entry);
    has_started_any = true;
  }
  return has_started_any;
}

void Injector::start_by_events(std::uint64_t events) {
  next_event_start_ = UINT64_MAX;
  for (Entry& entry : entries_) {
    if (entry.stage != Entry::Stage::waiting || entry.start.kind != Moment::at_event) continue;
    const auto due = static_cast<std::uint64_t>(entry.start.value);
    if (due <= events) {
      start(entry);
    } else {
      next_event_start_ = std::min(next_event_start_, due);
    }
  }
}

bool Injector::before_call(int rank, CallOrdinal ordinal) {
  return start_by_call(Moment::before_call, rank, ordinal) && network_->node(rank).hold.is_held();
}

void Injector::in_call(int rank, CallOrdinal ordinal) {
  start_by_call(Moment::during_call, rank, ordinal);
}

void Injector::start(Entry& entry) {
  const Fault::Terms& terms = entry.fault.terms();
  const bool needs_its_process =
      terms.kind == Kind::crash || terms.kind == Kind::hang || terms.kind == Kind::slow;
  if (needs_its_process && launcher_->running(terms.ranks[0]) == nullptr) {
    entry.stage = launcher_->is_restarting() ? Entry::Stage::deferred : Entry::Stage::over;
    return;
  }
  entry.stage = Entry::Stage::active;
  entry.end = after(network_->now(), terms.duration.value_or(never));
  entry.timer.run_at(entry.end);
  Conditions& conditions = network_->conditions();
  switch (terms.kind) {
    case Kind::crash:
      report_lost(entry);
      launcher_->running(terms.ranks[0])->crash();
      break;
    case Kind::host_down: conditions.cut(entry.ranks, false, entry.end); [[fallthrough]];
    case Kind::hang:
      for (const int rank : entry.ranks) network_->node(rank).hold.acquire();
      report_lost(entry);
      break;
    case Kind::slow: launcher_->running(terms.ranks[0])->unpark(); break;
    case Kind::partition: conditions.cut(entry.ranks, terms.one_way, entry.end); break;
    case Kind::link:
      conditions.degrade(terms.ranks[0], terms.ranks[1], terms.link, entry.end);
      break;
    case Kind::store_down:
      conditions.close(launcher_->program_store(), entry.end);
      for (Connection* const connection : network_->connections()) {
        if (connection->is_open() && connection->server() == launcher_->program_store())
          connection->reset();
      }
      break;
    // These fire only when they find something to act on.
    case Kind::reset:
      for (Connection* const connection : network_->connections())
        reset_if_between(entry, *connection);
      return;
    case Kind::corrupt:
    case Kind::nan:
    case Kind::random: return;
  }
  fire(entry);
}

std::size_t Injector::fire(Entry& entry) {
  const Kind kind = entry.fault.kind();
  const bool strikes_once = entry.end == never && (kind == Kind::reset || alters_data(kind));
  if (strikes_once) entry.stage = Entry::Stage::over;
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
    if (entry.end == never && entry.fault.kind() != Kind::crash) process->give_up_on();
  }
}

void Injector::heal(Entry& entry) {
  entry.stage = Entry::Stage::over;
  const Kind kind = entry.fault.kind();
  if (kind != Kind::hang && kind != Kind::host_down && kind != Kind::slow) return;
  for (const int rank : entry.ranks) {
    Process* const process = launcher_->running(rank);
    Hold& hold = network_->node(rank).hold;
    if (kind != Kind::slow) hold.release();
    if (process == nullptr || hold.is_held()) continue;
    if (kind == Kind::slow) {
      process->unpark();
    } else {
      network_->emit(rank, RankResumed{});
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
    if (entry.is_active(Kind::host_down)) report_lost(entry);
    if (!entry.is_active(Kind::hang)) continue;
    entry.stage = Entry::Stage::over;
    entry.timer.cancel();
    network_->node(entry.ranks[0]).hold.release();
  }
  for (Entry& entry : entries_) {
    if (entry.stage == Entry::Stage::deferred) start(entry);
  }
}

void Injector::before_data(int rank, const Call& call) {
  if (!is_floating_point(call.dtype)) return;
  for (Entry& entry : entries_) {
    if (!entry.is_active(Kind::nan) || entry.ranks[0] != rank || call.ordinal < entry.first_call)
      continue;
    const auto count = static_cast<std::uint64_t>(total_count(call.sources()));
    if (count == 0) return;
    const auto element = static_cast<std::int64_t>(entry.random.below(count));
    host_device().fill(element_at(call.sources(), call.dtype, element), call.dtype,
                       to_element(std::nan(""), call.dtype), 1);
    network_->emit(rank, InputPoisoned{fire(entry)});
  }
}

Tampering Injector::on_send(const Outgoing& transfer) {
  Tampering tampering;
  const Call& call = *transfer.call;
  for (Entry& entry : entries_) {
    if (entry.waits_for(Moment::during_call, transfer.from, call.ordinal))
      tampering.interruption = entry.random.below(transfer.bytes);

    const std::vector<int>& ends = entry.fault.terms().ranks;
    if (entry.is_active(Kind::corrupt) && transfer.has_tensor_data && !tampering.flipped_bit &&
        ends[0] == transfer.from && ends[1] == transfer.to && call.ordinal >= entry.first_call) {
      const std::uint64_t bit = entry.random.below(8 * transfer.bytes);
      tampering.flipped_bit = bit;
      network_->emit(transfer.from,
                     BitFlipped{fire(entry), transfer.to, transfer.group, &call, bit});
    }
  }
  return tampering;
}

double Injector::slowdown(int rank) const {
  double factor = 1;
  for (const Entry& entry : entries_) {
    if (entry.is_active(Kind::slow) && entry.ranks[0] == rank) factor *= entry.fault.terms().factor;
  }
  return factor;
}

}  // namespace ranksim::emulator
