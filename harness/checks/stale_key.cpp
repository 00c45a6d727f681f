#include <fmt/core.h>

#include <algorithm>

#include "core/support/text.hpp"
#include "harness/checks/incidents.hpp"
#include "harness/checks/table.hpp"

namespace ranksim::harness {
namespace {

using namespace detail;
using Use = StoreServed::Use;

bool is_first_too_many(const StoreServed& barrier) {
  return barrier.value != nullptr &&
         parse_whole<std::int64_t>(*barrier.value).value_or(0) - 1 == barrier.number;
}

/// `stale_key`: a rank took an old value for news.
///
/// A checkpoint is meant to be read by a later attempt, so age alone proves nothing. A value from
/// an earlier attempt is stale if another rank then replaces it, without having heard from anyone
/// since it was read. If ranks had already met over that value, it is also stale where it is a
/// count, or where its reader then dies of something other than a fault.
class StaleKeyCheck final : public Check {
 public:
  EventKinds interests() const override {
    return event_kinds<StoreServed, FaultFired, CallFinished>();
  }

  bool minds_successes() const override { return !old_reads_.empty(); }

  void observe(const Moment& moment) override {
    const Event& event = moment.event;
    if (const auto* served = event.as<StoreServed>()) {
      note_use(moment, *served);
    } else if (event.as<FaultFired>() != nullptr) {
      has_met_a_fault_ = true;
    } else if (const auto* finished = event.as<CallFinished>()) {
      if (!old_reads_.empty() && finished->failure == nullptr)
        last_news_[event.rank] = moment.order;
    }
  }

  void conclude(const JobState& job, std::vector<Verdict>& verdicts) override {
    for (auto& [key, reads] : old_reads_) {
      for (auto& [reader, read] : reads) {
        if (read.was_news && job.rank(reader).uncaught && !has_met_a_fault_)
          report(std::move(read));
      }
    }
    incidents_.conclude(verdicts);
  }

  void add_evidence(Verdict& error) const override {
    if (first_ && first_->order < error.order && error.finding.kind != "stale_key")
      error.finding.message +=
          fmt::format("\nbefore that, rank {} {}", first_->site.rank, first_->site.note);
  }

 private:
  struct OldRead {
    FindingSite site;
    FindingSite writer;
    std::uint64_t order;
    bool was_news = false;
  };

  void note_use(const Moment& moment, const StoreServed& served) {
    const JobState& job = moment.job;
    const int rank = moment.event.rank;
    const KeyState::Key key(served.server, served.key);
    const KeyRecord* const record = job.keys().find(key);
    if (record == nullptr) return;
    if (served.use == Use::set || served.use == Use::remove) {
      note_overwrite(rank, key);
    } else if (served.use == Use::barrier && is_first_too_many(served)) {
      OldRead read =
          read_of(moment, key, *record,
                  fmt::format("passed the store barrier {} at once, as arrival {} of {}\n{}",
                              KeyState::name_of(served.key), *served.value, served.number,
                              record->history()));
      read.writer.note = "was the first to add to it";
      // Otherwise it may be meant to wait for only the first few.
      const bool is_reuse = served.number >= job.size() ||
                            std::ranges::count(record->writes, rank, &KeyWrite::rank) > 0;
      report(std::move(read), is_reuse ? Severity::error : Severity::warning);
    } else if (served.use != Use::add && record->base.attempt < job.attempt()) {
      OldRead read = read_of(
          moment, key, *record,
          fmt::format("read {} from the key {} in attempt {}, which rank {} wrote in attempt {}",
                      record->quoted_value, KeyState::name_of(served.key), job.attempt(),
                      record->base.rank, record->base.attempt));
      read.was_news = record->passes_news;
      if (read.was_news && record->base.added) {
        report(std::move(read));
      } else {
        moment.changes_interests |= old_reads_.empty();
        old_reads_[key].try_emplace(rank, std::move(read));
      }
    } else if (!old_reads_.empty() && served.use != Use::add) {
      last_news_[rank] = moment.order;
    }
  }

  static OldRead read_of(const Moment& moment, const KeyState::Key& key, const KeyRecord& record,
                         std::string note) {
    const JobState& job = moment.job;
    const int rank = moment.event.rank;
    const KeyWrite& base = record.base;
    return {job.site(rank, job.keys().site_of(rank, key.second), std::move(note)),
            {base.rank, base.site.file, base.site.line,
             fmt::format("wrote it, in attempt {}", base.attempt)},
            moment.order};
  }

  void note_overwrite(int writer, const KeyState::Key& key) {
    const auto reads = old_reads_.extract(key);
    // One that has read the old value itself is updating it, as a checkpoint's writer does.
    if (!reads || reads.mapped().contains(writer)) return;
    for (auto& [reader, read] : reads.mapped()) {
      if (last_news_[writer] < read.order) report(std::move(read));
    }
  }

  void report(OldRead read, Severity severity = Severity::warning) {
    if (!first_ || read.order < first_->order) first_ = read;
    incidents_.add({.kind = "stale_key",
                    .site = std::move(read.site),
                    .order = read.order,
                    .severity = severity,
                    .related = std::move(read.writer)});
  }

  /// By key and reader: values from an earlier attempt that may be checkpoints.
  std::map<KeyState::Key, std::map<int, OldRead>> old_reads_;
  /// When each rank last heard from another.
  std::map<int, std::uint64_t> last_news_;
  std::optional<OldRead> first_;
  bool has_met_a_fault_ = false;
  Incidents incidents_;
};

}  // namespace

std::unique_ptr<Check> make_stale_key_check(const Options&) {
  return std::make_unique<StaleKeyCheck>();
}

}  // namespace ranksim::harness
