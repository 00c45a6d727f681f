#include "harness/sandbox/heartbeat.hpp"

#include <fmt/core.h>

#include "core/support/hash.hpp"
#include "core/support/process.hpp"
#include "harness/state/event_text.hpp"

namespace ranksim::harness {

using namespace detail;

Outcome Heartbeat::outcome_with(Finding finding) const {
  Outcome outcome;
  if (faults_size > 0) outcome = outcome_from({faults.data(), faults_size});
  finding.event = events;
  if (rank != no_rank) {
    finding.culprits = {rank};
    finding.sites = {{rank, file.data(), line, line == 0 ? "had made no call" : "last seen here"}};
  }
  Report& report = outcome.report;
  report.findings = {std::move(finding)};
  report.digest = fmt::format("{:016x}", digest);
  report.virtual_time = time;
  report.events = events;
  return outcome;
}

void HeartbeatWriter::begin(int ranks) {
  last_sites_.assign(static_cast<std::size_t>(ranks), {});
  fired_ = {};
  is_full_ = false;
  heartbeat_->events = heartbeat_->digest = heartbeat_->faults_size = 0;
  heartbeat_->rank = no_rank;
}

void HeartbeatWriter::observe(const Event& event) {
  Heartbeat& heartbeat = *heartbeat_;
  if (++heartbeat.events > events_max_) {
    heartbeat.ending = Return::Kind::gave_up;
    end_process(0);
  }
  heartbeat.beats.store(heartbeat.beats.load(std::memory_order_relaxed) + 1,
                        std::memory_order_relaxed);
  heartbeat.time = event.time;
  heartbeat.digest =
      hash_fields(heartbeat.digest, event.detail.index(), event.rank, event.time.count());
  if (const auto* fired = event.as<FaultFired>()) note_fault(*fired->fault);
  note_place(event);
}

void HeartbeatWriter::note_place(const Event& event) {
  const RankContext* const running = RankContext::current();
  const bool hands_over = event.as<WaitBegan>() != nullptr || event.as<RankEnded>() != nullptr;
  heartbeat_->is_in_program.store(running != nullptr && !hands_over, std::memory_order_relaxed);
  heartbeat_->rank = running != nullptr ? running->rank() : event.rank;
  if (heartbeat_->rank == no_rank) return;

  Site& last = last_sites_[static_cast<std::size_t>(heartbeat_->rank)];
  // A test framework's file names do not outlive its events.
  const bool is_lasting = event.as<CheckFailed>() == nullptr && event.as<TestSkipped>() == nullptr;
  if (running != nullptr && is_lasting) {
    if (const Site site = site_in(event); site.line != 0) last = site;
  }
  heartbeat_->line = last.line;
  if (std::exchange(file_shown_, last.file) == last.file) return;
  auto& file = heartbeat_->file;
  file.at(std::string_view(last.file).copy(file.data(), file.size() - 1)) = '\0';
}

void HeartbeatWriter::note_fault(const Fault& fault) {
  if (is_full_) return;
  fired_.report.faults.push_back(fault);
  const std::string bytes = to_bytes(fired_);
  is_full_ = bytes.size() > heartbeat_->faults.size();
  if (!is_full_) heartbeat_->faults_size = bytes.copy(heartbeat_->faults.data(), bytes.size());
}

}  // namespace ranksim::harness
