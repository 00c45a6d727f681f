#pragma once

#include <optional>

#include "core/context/rank_context.hpp"
#include "emulator/fibers/fiber.hpp"
#include "emulator/fibers/mishap_catcher.hpp"
#include "emulator/network/network.hpp"

namespace ranksim::emulator {

/// What the processes of one run have in common.
struct Simulation {
  detail::Job job;
  const detail::Program* program;
  Network* network;
  StackSlab* stacks;
  MishapCatcher* catcher;
  /// The processes that have not ended, and may yet go on.
  int ranks_running = 0;
  /// Called when a process has crashed, or an exception has ended it.
  Callback on_failure{};
  /// Called, if set, before a process listens on a port.
  Callback before_listening{};
  /// One that has had to be stopped. That ends the run, since each of the others may spin as long.
  int spinner = detail::no_rank;
};

/// One rank as an emulated process: a fiber for its program, and the virtual platform under it.
class Process final : public detail::Platform {
 public:
  /// It starts `delay` after a time that the seed picks.
  Process(Simulation& simulation, int rank, Duration delay);
  /// Stops the rank where it stands, if it has not ended.
  ~Process() override;

  const detail::RankContext& context() const { return context_; }
  bool has_ended() const { return has_ended_; }
  /// It stops at once, even in the middle of its own code, and is freed before time moves on.
  void crash();
  /// For a process that is held, and will never be released.
  void give_up_on();
  /// Frees all that it has, and resets its sockets. Not from its own code.
  void kill();

  detail::Pacing pacing() const override {
    return {simulation_->network->cluster().call_overhead, std::chrono::seconds(1), true};
  }
  Random& random() override { return random_; }
  std::string host_name() const override;
  int rank_at(const Address& address) const override;
  std::unique_ptr<detail::RawListener> listen(int port, int backlog) override;
  std::unique_ptr<detail::RawSocket> connect(const Address& address) override;
  std::unique_ptr<detail::Timer> make_timer(Callback on_expiry) override;
  void park(Duration deadline) override;
  void unpark() override;
  void perish(std::string_view accident) override;
  void excuse_silence() override { simulation_->catcher->stop_timing(); }

 private:
  void run_program() { context_.run(*simulation_->program); }
  void resume();
  void end();
  void die_of(std::string_view accident);
  void suffer(const Mishap& mishap);

  Simulation* simulation_;
  Node* node_;
  Random random_;
  detail::RankContext context_;
  Task resume_task_;
  Task kill_task_;
  Runner runner_;
  bool is_parked_ = false;
  bool has_ended_ = false;
  bool counts_as_running_ = true;
  bool holds_its_node_ = false;
  std::optional<Fiber> fiber_;
};

}  // namespace ranksim::emulator
