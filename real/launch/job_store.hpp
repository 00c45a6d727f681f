#pragma once

#include "core/store/service.hpp"
#include "real/launch/job_environment.hpp"
#include "real/launch/posting.hpp"
#include "real/launch/roll_call.hpp"

namespace ranksim::real {

/// The store of a launcher's job, as the supervisor in one of its processes uses it. If this
/// process serves it, it does so while it waits here or in `loop()`.
class JobStore final : private detail::EventSink {
 public:
  /// There is one, which lasts as long as the process, since the others may be a run ahead.
  static JobStore& of(const JobEnvironment& job);

  EventLoop& loop() { return platform_; }
  /// Where this process's ranks can be reached.
  const Reach& reach() const { return reach_; }

  /// Counts this process's runs. The keys below are those of that run.
  std::int64_t begin_run();
  void end_run();
  int attempt() const { return roll_.attempt; }

  std::int64_t add(const std::string& key, std::int64_t amount);
  /// Values may have any size.
  void put(const std::string& key, std::string_view value);
  bool has(const std::string& key);
  /// Nothing if it does not come in time.
  std::optional<std::string> get(const std::string& key, Duration timeout);
  /// Waits for as long as the process of rank `writer` shows that it lives.
  std::optional<std::string> get_from(int writer, const std::string& key);
  void erase(const std::string& key);
  /// To be called every second or so, by a process that others may be waiting for.
  void show_life();

 private:
  explicit JobStore(const JobEnvironment& job);
  void observe(const detail::Event&) override {}

  int rank_;
  PosixPlatform platform_;
  std::optional<detail::store::Service> service_;
  Options options_;
  detail::Job job_;
  detail::RankContext context_;
  Reach reach_;
  Store all_runs_;
  Roll roll_;
  std::int64_t runs_begun_ = 0;
  Store run_;
};

}  // namespace ranksim::real
