#pragma once

#include <deque>
#include <map>
#include <span>

#include "core/platform/fault_hooks.hpp"
#include "emulator/processes/launcher.hpp"

namespace ranksim::emulator {

struct PlannedFault {
  Fault fault;         ///< Never a random one.
  std::size_t origin;  ///< Its place in `Options::faults`.
};

/// Starts each fault at its moment, carries it out, and heals it. Each starts once in a run.
class Injector final : public detail::FaultHooks {
 public:
  /// It launches the job, since a fault may strike before any rank has run.
  Injector(const std::vector<PlannedFault>& plan, const Options& options, std::uint64_t seed,
           Network& network, Launcher& launcher);
  Injector(const Injector&) = delete;
  Injector& operator=(const Injector&) = delete;
  ~Injector() override { network_->on_connection = nullptr; }

  /// Between tasks, with the number of events so far.
  void after_events(std::uint64_t events) {
    if (!by_event_.empty() && events >= by_event_.begin()->first) start_by_events(events);
  }

  bool before_call(int rank, detail::CallOrdinal ordinal) override;
  void before_data(int rank, const detail::Call& call) override;
  detail::Tampering on_send(const detail::Outgoing& transfer) override;
  void in_call(int rank, detail::CallOrdinal ordinal) override;
  bool may_change_inputs() const override;
  bool awaits_call(detail::CallOrdinal ordinal) const override;
  Duration next_strike(int rank) const override;
  double slowdown(int rank) const override;

 private:
  struct Entry {
    /// A fault whose rank is between two attempts is deferred to the next.
    enum class Stage { waiting, deferred, active, over };

    Entry(Injector& owner, const PlannedFault& planned, Random stream);
    void on_timer() { stage == Stage::waiting ? injector->start(*this) : injector->heal(*this); }
    /// Whether this call of this rank starts it.
    bool waits_for(Fault::Start::Kind moment, int rank, detail::CallOrdinal ordinal) const;

    Injector* injector;
    std::size_t place;  ///< In the plan.
    Fault fault;
    std::size_t origin;
    std::vector<int> ranks;
    Fault::Start start;
    Random random;
    Task timer;
    Stage stage = Stage::waiting;
    Duration end = detail::never;
    /// Calls ahead of the one that started it may still be sending, and are spared.
    detail::CallOrdinal first_call = 0;
    /// Its number in events, once it has taken effect.
    std::optional<std::size_t> number;
  };

  bool start_by_call(Fault::Start::Kind moment, int rank, detail::CallOrdinal ordinal);
  /// The entries that a call with that number may start.
  std::span<Entry* const> waiting_for(Fault::Start::Kind moment, detail::CallOrdinal ordinal) const;
  /// Those of that kind that are active, in the plan's order.
  std::vector<Entry*> active(Fault::Kind kind) const;
  void set_stage(Entry& entry, Entry::Stage stage);
  void start_by_events(std::uint64_t events);
  void start(Entry& entry);
  void heal(Entry& entry);
  /// Reports the fault if this is its first effect, and ends one that strikes only once.
  std::size_t fire(Entry& entry);
  void report_lost(Entry& entry);
  void reset_if_between(Entry& entry, Connection& connection);
  void on_restart();

  const Options* options_;
  Network* network_;
  Launcher* launcher_;
  std::deque<Entry> entries_;
  // So that a call costs nothing for the faults that have no bearing on it.
  std::map<std::pair<Fault::Start::Kind, std::int64_t>, std::vector<Entry*>> by_call_;
  std::multimap<std::uint64_t, Entry*> by_event_;
  /// Those that stop one rank at a set time, by that rank.
  std::multimap<int, const Entry*> by_rank_;
  std::map<std::pair<Fault::Kind, std::size_t>, Entry*> active_;
};

}  // namespace ranksim::emulator
