#include <fmt/core.h>

#include <algorithm>

#include "core/model/stream_work.hpp"
#include "core/support/assert.hpp"
#include "core/support/text.hpp"
#include "core/tensor/tensor_state.hpp"
#include "harness/checks/incidents.hpp"
#include "harness/checks/loans.hpp"
#include "harness/checks/table.hpp"

namespace ranksim::harness {
namespace {

using namespace detail;

/// One rank's calls, from when they are issued until they are waited for.
struct Borrowing {
  Loans loans{};
  /// The first of each batch's part.
  pooled::Map<CallNumber, PendingCall> unawaited{};
  pooled::Set<std::pair<GroupId, CallNumber>> unawaited_by_group{};
  pooled::Set<CallNumber> running{};
  /// After an error, a program rightly walks away from its calls.
  CallNumber excused_through = 0;
  /// The first call that lost its Work, since the rank last waited for all.
  std::optional<PendingCall> first_dropped{};
  /// As a failed ASSERT makes it do.
  bool may_return_early = false;

  /// The last reads and writes of each extent while `batch` was being collected, by mode.
  ExtentMap<TensorAccessed::Mode, TensorAccessed> used_in_batch{};
  std::int64_t batch = 0;
};

std::string bytes_of(const Extent& used, const Loan& loan) {
  RANKSIM_ASSERT(used.begin < loan.extent.end && loan.extent.begin < used.end);
  const auto offset = [&](std::uintptr_t address) {
    return std::clamp(address, loan.extent.begin, loan.extent.end) - loan.extent.begin;
  };
  return fmt::format("bytes {}-{} of", offset(used.begin), offset(used.end) - 1);
}

bool is_write(const TensorAccessed& access) { return access.mode == TensorAccessed::Mode::write; }

/// `buffer_race`: the program used a tensor that a call still had, or never waited for a call. It
/// goes by the rule and not by what the timing happened to allow, so no seed hides one.
class BufferRaceCheck final : public Check {
 public:
  EventKinds interests() const override {
    if (ranks_.empty()) return event_kinds<CallIssued, CheckFailed, TensorAccessed, StreamMade>();
    const EventKinds ignored = event_kinds<PacketArrived, DataTaken, PortUsed, StreamWorkIssued>();
    return ~(has_streams_ ? ignored : ignored | event_kinds<DataDelivered, KernelFinished>());
  }

  bool minds_routine() const override { return !ranks_.empty(); }

  void observe(const Moment& moment) override {
    const Event& event = moment.event;
    if (event.rank == no_rank) return;
    if (event.as<StreamMade>() != nullptr)
      moment.changes_interests |= !std::exchange(has_streams_, true);
    if (const CallIssued* const issued = moment.live_call(); issued && issued->call->is_on_stream) {
      lend_on_stream(moment, *issued);
      return;
    }
    const auto place = static_cast<std::size_t>(event.rank);
    if (ranks_.empty() || !ranks_[place]) {
      if (!may_begin_a_race(event)) return;
      moment.changes_interests |= ranks_.empty();
      ranks_.resize(static_cast<std::size_t>(moment.job.size()));
      ranks_[place] = std::make_unique<Borrowing>();
    }
    Borrowing& rank = *ranks_[place];
    if (const CallIssued* const issued = moment.live_call()) {
      // A blocking call can only race with another that is still out.
      if (!issued->call->is_blocking || !rank.unawaited.empty()) lend(moment, *issued, rank);
    } else if (const auto* access = event.as<TensorAccessed>()) {
      note_access(moment, *access, rank);
    } else if (event.as<RankEnded>() != nullptr) {
      note_end(moment, rank);
    } else if (event.as<Synchronized>() != nullptr) {
      while (!rank.unawaited.empty()) note_awaited(moment, rank, rank.unawaited.begin()->first);
      rank.first_dropped.reset();
    } else if (event.as<FailureRaised>() != nullptr) {
      excuse(rank);
    } else if (event.as<CheckFailed>() != nullptr) {
      rank.may_return_early = true;
    } else if (!rank.unawaited.empty()) {
      follow_calls(moment, rank);
    }
  }

  void conclude(const JobState&, std::vector<Verdict>& verdicts) override {
    const std::size_t first = verdicts.size();
    incidents_.conclude(verdicts);
    for (Verdict& verdict : std::span(verdicts).subspan(first))
      verdict.consequences = {"check_failed", "divergence"};
  }

 private:
  static bool may_begin_a_race(const Event& event) {
    if (const auto* issued = event.as<CallIssued>())
      return !issued->call->is_blocking && !issued->call->is_on_stream;
    if (const auto* access = event.as<TensorAccessed>()) return access->collected.length() > 0;
    return event.as<CheckFailed>() != nullptr;
  }

  void follow_calls(const Moment& moment, Borrowing& rank) {
    const Event& event = moment.event;
    if (const auto* wait = event.as<WaitBegan>()) {
      if (wait->unwinding) excuse(rank);
      for (auto each = rank.running.begin();
           each != rank.running.end() && rank.loans.has_checksums(); ++each)
        compare_checksums(moment, rank, *each);
    } else if (const auto* started = event.as<CallStarted>()) {
      if (rank.unawaited.contains(started->number)) rank.running.insert(started->number);
      compare_checksums(moment, rank, started->number);
    } else if (event.as<WaitEnded>() != nullptr) {
      rank.loans.take_missing_checksums();
    } else if (const auto* kernel = event.as<KernelFinished>()) {
      // Work on a stream may rightly come before a call that has the same memory.
      for (const MemoryUse& use : kernel->work->uses) {
        if (use.is_write) rank.loans.drop_checksums_in(use.bytes.extent);
      }
    } else if (const auto* delivered = event.as<DataDelivered>()) {
      for (const Tensor& tensor : delivered->call->written)
        rank.loans.drop_checksums_in(Access::state(tensor)->extent());
    } else if (const auto* exposed = event.as<MemoryExposed>()) {
      rank.loans.note_exposed(exposed->extent);
      rank.loans.take_missing_checksums();
    } else if (const auto* awaited = event.as<CallAwaited>()) {
      note_awaited(moment, rank, awaited->number);
    } else if (const auto* dropped = event.as<CallDropped>()) {
      const auto entry = rank.unawaited.find(dropped->number);
      if (entry != rank.unawaited.end() && entry->first > rank.excused_through &&
          !rank.first_dropped)
        rank.first_dropped = entry->second;
      end_loans(rank, dropped->number);
    } else if (const auto* finished = event.as<CallFinished>()) {
      rank.running.erase(finished->number);
      if (finished->failure != nullptr) write_off(rank, finished->group);
    } else if (const auto* aborted = event.as<GroupAborted>()) {
      write_off(rank, aborted->group);
    } else if (event.as<ProgramThrew>() != nullptr) {
      rank = {};
    }
  }

  void lend(const Moment& moment, const CallIssued& issued, Borrowing& rank) {
    const Call& call = *issued.call;
    PendingCall pending = moment.job.summarise(call, issued.group);
    pending.number = issued.number;
    RANKSIM_ASSERT(rank.unawaited.empty() || rank.unawaited.rbegin()->first <= issued.number);
    rank.unawaited.try_emplace(rank.unawaited.end(), issued.number, pending);
    rank.unawaited_by_group.emplace(issued.group, issued.number);
    RANKSIM_ASSERT(rank.unawaited.size() == rank.unawaited_by_group.size());
    pooled::Vector<Loan> loans;
    const auto add = [&](std::span<const Tensor> tensors, bool is_output) {
      for (const Tensor& tensor : tensors) {
        const TensorState& state = *Access::state(tensor);
        loans.push_back({0, pending, call.batch, &state, state.extent(), is_output});
      }
    };
    add(call.written, true);
    if (!call.is_in_place() || call.written.empty()) add(call.read, false);

    for (const Loan& loan : loans) {
      if (const Loan* const rival = rank.loans.find_rival(loan.extent, loan.is_output, &loan)) {
        const std::string deed =
            fmt::format("gave {} {}", moment.job.call_name(pending), bytes_of(loan.extent, *rival));
        report(moment, rank, *rival, deed, call.site, rival->batch == call.batch);
      }
      if (rank.batch == call.batch) check_uses_in_batch(moment, rank, call.serial, loan);
    }
    for (const Loan& loan : loans) rank.loans.add(loan);
    rank.loans.take_missing_checksums();
  }

  /// Streams order it with all but the other calls of its batch, which are issued in a row.
  void lend_on_stream(const Moment& moment, const CallIssued& issued) {
    const std::pair batch(moment.event.rank, issued.number);
    if (std::exchange(batch_on_stream_, batch) != batch) {
      on_stream_ = {};
      on_stream_.loans.give_up_through(issued.number);
    }
    lend(moment, issued, on_stream_);
    if (!issued.call->has_bad_overlap) return;
    const std::string note =
        fmt::format("gave {} an input and an output that overlap, but not in a way that it allows",
                    moment.job.call_name(*issued.call, issued.group));
    incidents_.add({.kind = "buffer_race",
                    .site = moment.job.site(moment.event.rank, issued.call->site, note),
                    .order = moment.order,
                    .role = Verdict::Role::independent});
  }

  void note_access(const Moment& moment, const TensorAccessed& access, Borrowing& rank) {
    if (const Loan* const rival = rank.loans.find_rival(access.extent, is_write(access), nullptr))
      report_access(moment, rank, *rival, access, false);
    if (access.collected.length() == 0 || access.extent.begin == access.extent.end) return;
    if (std::exchange(rank.batch, access.collected.begin) != access.collected.begin)
      rank.used_in_batch = {};
    rank.used_in_batch.at(access.extent, access.mode) = access;
  }

  /// A call has its tensors from when the program makes it, though it begins only with its batch.
  void check_uses_in_batch(const Moment& moment, Borrowing& rank, std::int64_t serial,
                           const Loan& loan) {
    const auto place_of = [](const TensorAccessed& use) {
      return std::tuple(use.collected.end, use.site.line, use.extent.begin, use.mode);
    };
    const TensorAccessed* first = nullptr;
    rank.used_in_batch.for_overlaps(loan.extent, [&](auto, const TensorAccessed& use) {
      const bool races = use.collected.end > serial && (loan.is_output || is_write(use));
      if (races && (first == nullptr || place_of(use) < place_of(*first))) first = &use;
    });
    if (first != nullptr) report_access(moment, rank, loan, *first, true);
  }

  void compare_checksums(const Moment& moment, Borrowing& rank, CallNumber number) {
    if (const Loan* const written = rank.loans.compare_around(number))
      report(moment, rank, *written, "wrote through a raw pointer to", written->call.site, false);
  }

  void note_awaited(const Moment& moment, Borrowing& rank, CallNumber number) {
    compare_checksums(moment, rank, number);
    end_loans(rank, number);
    rank.loans.take_missing_checksums();
  }

  static void end_loans(Borrowing& rank, CallNumber number) {
    if (const auto call = rank.unawaited.extract(number))
      rank.unawaited_by_group.erase({call.mapped().group, number});
    RANKSIM_ASSERT(rank.unawaited.size() == rank.unawaited_by_group.size());
    rank.running.erase(number);
    rank.loans.end(number);
  }

  void report_access(const Moment& moment, Borrowing& rank, const Loan& loan,
                     const TensorAccessed& access, bool is_in_its_batch) {
    const std::string deed =
        (is_write(access) ? "wrote " : "read ") + bytes_of(access.extent, loan);
    report(moment, rank, loan, deed, access.site, is_in_its_batch);
  }

  void report(const Moment& moment, Borrowing& rank, const Loan& loan, std::string_view deed,
              Site site, bool is_in_its_batch) {
    const JobState& job = moment.job;
    const std::string& label = loan.tensor->label;
    const std::string unnamed = job.words({.cpp = "a tensor", .cuda = "a buffer"});
    const std::string call = job.call_name(loan.call);
    const std::string note =
        fmt::format("{} {}, {} of {}, {}", deed, label.empty() ? unnamed : quote(label),
                    loan.is_output ? "an output" : "an input", call,
                    is_in_its_batch ? "inside that call's batch" : "before waiting for that call");
    std::optional<FindingSite> issue;
    if (!is_same_line(site, loan.call.site))
      issue = job.site(moment.event.rank, loan.call.site, "issued " + call);
    incidents_.add({.kind = "buffer_race",
                    .site = job.site(moment.event.rank, site, note),
                    .order = moment.order,
                    .role = Verdict::Role::independent,
                    .related = std::move(issue)});
    // One write is one finding, though it may spoil several checksums.
    rank.loans.drop_checksums();
  }

  static void excuse(Borrowing& rank) {
    if (!rank.unawaited.empty()) rank.excused_through = rank.unawaited.rbegin()->first;
    rank.first_dropped.reset();
    rank.loans.give_up_through(rank.excused_through);
  }

  /// The calls of a failed group have let go of their tensors.
  static void write_off(Borrowing& rank, GroupId group) {
    auto entry = rank.unawaited_by_group.lower_bound({group, 0});
    while (entry != rank.unawaited_by_group.end() && entry->first == group)
      end_loans(rank, entry++->second);
    excuse(rank);
  }

  void note_end(const Moment& moment, Borrowing& rank) {
    std::optional<PendingCall> call = rank.first_dropped;
    const auto unexcused = rank.unawaited.upper_bound(rank.excused_through);
    if (!call && unexcused != rank.unawaited.end()) call = unexcused->second;
    // A CUDA program has no handles to wait on.
    rank.may_return_early |= moment.job.language() == Language::cuda;
    if (call && !rank.may_return_early && !moment.job.rank(moment.event.rank).uncaught) {
      const std::string note = "returned without ever waiting for " + moment.job.call_name(*call);
      incidents_.add(
          {"buffer_race", moment.job.site(moment.event.rank, call->site, note), moment.order});
    }
    rank = {};
  }

  /// Null for a rank that has made only blocking calls.
  std::vector<std::unique_ptr<Borrowing>> ranks_;
  /// The rank and number of the last call or batch on a stream, and what that has.
  std::pair<int, CallNumber> batch_on_stream_{no_rank, 0};
  Borrowing on_stream_;
  bool has_streams_ = false;
  Incidents incidents_;
};

}  // namespace

std::unique_ptr<Check> make_buffer_race_check(const Options&) {
  return std::make_unique<BufferRaceCheck>();
}

}  // namespace ranksim::harness
