#pragma once

#include <optional>

#include "core/rank/rank_context.hpp"
#include "emulator/fibers/crash_reporter.hpp"
#include "emulator/fibers/fiber.hpp"
#include "emulator/network/network.hpp"

namespace ranksim::emulator {

/// What the processes of one run have in common.
struct Simulation {
  detail::Job job;
  const detail::Program* program;
  Network* network;
  const StackSlab* stacks;
  CrashReporter* crash_reporter;
  int ranks_running = 0;
};

/// One rank as an emulated process: a fiber for its program, and the virtual platform under it.
class Process final : public detail::Platform {
 public:
  /// It starts at a time that the seed picks.
  Process(Simulation& simulation, int rank);
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  /// Stops the rank where it stands, if it has not ended.
  ~Process() override;

  Duration now() const override { return simulation_->network->now(); }
  Random& random() override { return random_; }
  std::string host_name() const override;
  std::unique_ptr<detail::RawListener> listen(int port, int backlog) override;
  std::unique_ptr<detail::RawSocket> connect(const Address& address) override;
  std::unique_ptr<detail::Timer> make_timer(Callback on_expiry) override;
  void park(Duration deadline) override;
  void unpark() override;

 private:
  void run_program() { context_.run(*simulation_->program); }
  void resume();

  Simulation* simulation_;
  Node* node_;
  Random random_;
  detail::RankContext context_;
  Task resume_task_;
  bool is_parked_ = false;
  std::optional<Fiber> fiber_;
};

}  // namespace ranksim::emulator
