#pragma once

#include <deque>

#include "core/memory/tensor_budget.hpp"
#include "core/model/shared_members.hpp"
#include "core/store/service.hpp"
#include "emulator/processes/process.hpp"
#include "emulator/shortcuts/shortcuts.hpp"

namespace ranksim::emulator {

/// Stands for torchrun's agent: it serves the store, starts a process for each rank, and after a
/// failure kills them all and starts them again, for as long as it has restarts left.
class Launcher {
 public:
  Launcher(const Options& options, std::uint64_t seed, const detail::Program& program,
           Network& network, detail::EventSink& events, Vigil vigil);
  Launcher(const Launcher&) = delete;
  Launcher& operator=(const Launcher&) = delete;
  ~Launcher();

  /// `faults` may be null. `on_restart`, if set, is called once the new processes exist.
  void launch(detail::FaultHooks* faults, Callback on_restart);

  /// Before the launch.
  void allow_shortcuts();
  bool is_restarting() const { return restart_task_.is_scheduled(); }
  bool is_over() const { return simulation_.ranks_running == 0 && !is_restarting(); }
  int spinner() const { return simulation_.spinner; }

  /// Null if the rank's process has ended.
  Process* running(int rank);
  const detail::store::Service& store() const { return store_; }
  /// Why the run must be given up, if its tensors have passed their limit.
  const std::optional<std::string>& refusal() const {
    return simulation_.job.tensor_budget->refusal();
  }
  /// Where the server behind `Rank::store()` listens.
  Endpoint program_store() const;

 private:
  void start_processes();
  void on_failure();
  void ask_for_next_round();
  void schedule_restart();
  void kill_processes();
  void restart();

  Network* network_;
  StackSlab stacks_;
  MishapCatcher catcher_;
  std::unique_ptr<Almanac> almanac_;
  detail::store::Service store_;
  detail::SharedMembers shared_members_;
  bool takes_shortcuts_ = false;
  std::optional<Shortcuts> shortcuts_;
  Simulation simulation_;
  Callback on_restart_;
  Task restart_task_;
  int restarts_made_ = 0;
  bool is_next_round_ = false;
  std::deque<Process, detail::PoolAllocator<Process>> processes_;
};

}  // namespace ranksim::emulator
