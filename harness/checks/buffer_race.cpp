#include <fmt/core.h>

#include <algorithm>

#include "core/support/hash.hpp"
#include "core/support/text.hpp"
#include "core/tensor/tensor_state.hpp"
#include "harness/checks/incidents.hpp"
#include "harness/checks/makers.hpp"
#include "harness/checks/open_calls.hpp"

namespace ranksim::harness {
namespace {

using namespace detail;

/// A tensor that a call has, from when it is issued until it is waited for.
struct Loan {
  bool conflicts_with(const Extent& other, bool is_write) const {
    return (is_output || is_write) && extent.overlaps(other);
  }

  /// Nothing if the program can reach the memory only through Tensor's methods.
  std::optional<std::uint64_t> checksum_now() const {
    if (!tensor->storage->is_exposed || tensor->is_meta()) return std::nullopt;
    return hash_bytes({tensor->data(), static_cast<std::size_t>(tensor->bytes())});
  }

  const TensorState* tensor;
  Extent extent;
  bool is_output;
  /// As of a moment since which no call has moved data in this memory.
  std::optional<std::uint64_t> checksum{};
};

struct Borrower {
  PendingCall call;
  std::vector<Loan> loans;
  bool is_running = false;
  /// After an error, a program rightly walks away from its calls, and may free what they borrow.
  bool is_excused = false;
};

struct RankLoans {
  std::multimap<CallNumber, Borrower> unawaited{};
  /// The first call that lost its Work, since the rank last waited for all.
  std::optional<PendingCall> first_dropped{};
  bool has_raw_pointers = false;
  /// As a failed ASSERT makes it do.
  bool may_return_early = false;
};

/// `buffer_race`: the program used a tensor that a call still had, or never waited for a call. It
/// goes by the rule and not by what the timing happened to allow, so no seed hides one.
///
/// Only the calls that are running move data, and only while the program is blocked. So checksums
/// are compared just before they do, and any change is a write through a raw pointer.
class BufferRaceCheck final : public Check {
 public:
  EventKinds interests() const override {
    if (ranks_.empty()) return event_kinds<CallIssued, CheckFailed>();
    return ~event_kinds<PacketArrived, DataTaken, DataDelivered, PortUsed>();
  }

  void observe(const Moment& moment) override {
    const Event& event = moment.event;
    if (event.rank == no_rank) return;
    if (ranks_.empty()) {
      // Until some call is not a blocking one, there is nothing to race with.
      if (const auto* first = event.as<CallIssued>(); first != nullptr && first->call->is_blocking)
        return;
      ranks_.resize(static_cast<std::size_t>(moment.ledger.size()));
      moment.changes_interests = true;
    }
    std::unique_ptr<RankLoans>& loans = ranks_[static_cast<std::size_t>(event.rank)];
    const CallIssued* const issued = moment.live_call();
    // A blocking call can only race with another that is still out.
    if (issued != nullptr && issued->call->is_blocking && (!loans || loans->unawaited.empty()))
      return;
    if (!loans && issued == nullptr && event.as<CheckFailed>() == nullptr) return;
    if (!loans) loans = std::make_unique<RankLoans>();
    RankLoans& rank = *loans;
    if (issued != nullptr) {
      lend(moment, *issued, rank);
    } else if (event.as<RankEnded>() != nullptr) {
      note_end(moment, rank);
    } else if (event.as<Synchronized>() != nullptr) {
      for (auto& [number, borrower] : rank.unawaited) compare_checksums(moment, rank, borrower);
      rank.unawaited.clear();
      rank.first_dropped.reset();
    } else if (event.as<FailureRaised>() != nullptr) {
      excuse(rank);
    } else if (event.as<CheckFailed>() != nullptr) {
      rank.may_return_early = true;
    } else if (!rank.unawaited.empty()) {
      observe_borrower(moment, rank);
    }
  }

  void conclude(const Ledger&, std::vector<Verdict>& verdicts) override {
    const std::size_t first = verdicts.size();
    incidents_.conclude(verdicts);
    for (Verdict& verdict : std::span(verdicts).subspan(first))
      verdict.consequences = {"check_failed", "divergence"};
  }

 private:
  void observe_borrower(const Moment& moment, RankLoans& rank) {
    const Event& event = moment.event;
    if (const auto* access = event.as<TensorAccessed>()) {
      const bool is_write = access->mode == TensorAccessed::Mode::write;
      check_access(moment, rank, {access->extent, is_write, access->site, nullptr});
    } else if (const auto* wait = event.as<WaitBegan>()) {
      if (wait->unwinding) excuse(rank);
      if (!rank.has_raw_pointers) return;
      for (auto& [number, borrower] : rank.unawaited) {
        if (borrower.is_running) make_way_for(moment, rank, borrower);
      }
    } else if (const auto* started = event.as<CallStarted>()) {
      const auto [first, last] = rank.unawaited.equal_range(started->number);
      for (auto entry = first; entry != last; ++entry) {
        entry->second.is_running = true;
        if (rank.has_raw_pointers) make_way_for(moment, rank, entry->second);
      }
    } else if (event.as<WaitEnded>() != nullptr || event.as<MemoryExposed>() != nullptr) {
      rank.has_raw_pointers |= event.as<MemoryExposed>() != nullptr;
      if (rank.has_raw_pointers) take_missing_checksums(rank);
    } else if (const auto* awaited = event.as<CallAwaited>()) {
      const auto [first, last] = rank.unawaited.equal_range(awaited->number);
      for (auto entry = first; entry != last; ++entry)
        compare_checksums(moment, rank, entry->second);
      rank.unawaited.erase(first, last);
    } else if (const auto* dropped = event.as<CallDropped>()) {
      const auto entry = rank.unawaited.find(dropped->number);
      if (entry != rank.unawaited.end() && !entry->second.is_excused && !rank.first_dropped)
        rank.first_dropped = entry->second.call;
      rank.unawaited.erase(dropped->number);
    } else if (const auto* finished = event.as<CallFinished>()) {
      const auto [first, last] = rank.unawaited.equal_range(finished->number);
      for (auto entry = first; entry != last; ++entry) entry->second.is_running = false;
      if (finished->failure != nullptr) write_off(rank, finished->group);
    } else if (const auto* aborted = event.as<GroupAborted>()) {
      write_off(rank, aborted->group);
    } else if (event.as<ProgramThrew>() != nullptr) {
      rank = {};
    }
  }

  struct Access {
    Extent extent;
    bool is_write;
    Site site;
    const PendingCall* by_call;
  };

  void lend(const Moment& moment, const CallIssued& issued, RankLoans& rank) {
    const Call& call = *issued.call;
    Borrower borrower{moment.ledger.summarise(call, issued.group), {}};
    borrower.call.number = issued.number;
    const auto add = [&](std::span<const Tensor> tensors, bool is_output) {
      for (const Tensor& tensor : tensors) {
        const TensorState& state = *detail::Access::state(tensor);
        Loan& loan = borrower.loans.emplace_back(Loan{&state, state.extent(), is_output});
        loan.checksum = loan.checksum_now();
        rank.has_raw_pointers |= loan.checksum.has_value();
        check_access(moment, rank, {loan.extent, is_output, call.site, &borrower.call});
      }
    };
    add(call.written, true);
    if (!is_in_place(call.kind) || call.written.empty()) add(call.read, false);
    rank.unawaited.emplace_hint(rank.unawaited.end(), issued.number, std::move(borrower));
  }

  void check_access(const Moment& moment, RankLoans& rank, const Access& access) {
    for (auto& [number, borrower] : rank.unawaited) {
      // Calls on one group run in order.
      if (access.by_call != nullptr && access.by_call->group == borrower.call.group) continue;
      for (Loan& loan : borrower.loans) {
        if (!loan.conflicts_with(access.extent, access.is_write)) continue;
        std::string deed = access.is_write ? "wrote" : "read";
        if (access.by_call != nullptr)
          deed = fmt::format("gave {}", moment.ledger.call_name(*access.by_call));
        const auto offset = [&](std::uintptr_t address) {
          return std::clamp(address, loan.extent.begin, loan.extent.end) - loan.extent.begin;
        };
        deed += fmt::format(" bytes {}-{} of", offset(access.extent.begin),
                            offset(access.extent.end) - 1);
        report(moment, rank, borrower, loan, deed, access.site);
        return;
      }
    }
  }

  static void take_missing_checksums(RankLoans& rank) {
    for (auto& [number, borrower] : rank.unawaited) {
      for (Loan& loan : borrower.loans) {
        if (!loan.checksum && !borrower.is_excused) loan.checksum = loan.checksum_now();
      }
    }
  }

  /// Uses up the checksums that `mover` is about to spoil.
  void make_way_for(const Moment& moment, RankLoans& rank, const Borrower& mover) {
    for (auto& [number, borrower] : rank.unawaited) {
      for (Loan& loan : borrower.loans) {
        const auto overlaps = [&](const Loan& moved) { return moved.extent.overlaps(loan.extent); };
        if (loan.checksum && std::ranges::any_of(mover.loans, overlaps))
          compare_checksum(moment, rank, borrower, loan);
      }
    }
  }

  void compare_checksums(const Moment& moment, RankLoans& rank, Borrower& borrower) {
    for (Loan& loan : borrower.loans) compare_checksum(moment, rank, borrower, loan);
  }

  void compare_checksum(const Moment& moment, RankLoans& rank, const Borrower& borrower,
                        Loan& loan) {
    const auto earlier = std::exchange(loan.checksum, std::nullopt);
    if (earlier && earlier != loan.checksum_now())
      report(moment, rank, borrower, loan, "wrote through a raw pointer to", borrower.call.site);
  }

  void report(const Moment& moment, RankLoans& rank, const Borrower& borrower, const Loan& loan,
              std::string_view deed, Site site) {
    const Ledger& ledger = moment.ledger;
    const std::string& label = loan.tensor->label;
    const std::string call = ledger.call_name(borrower.call);
    const std::string note = fmt::format("{} {}, {} of {}, before waiting for that call", deed,
                                         label.empty() ? "a tensor" : quote(label),
                                         loan.is_output ? "an output" : "an input", call);
    std::optional<FindingSite> issue;
    if (!is_same_line(site, borrower.call.site))
      issue = ledger.site(moment.event.rank, borrower.call.site, "issued " + call);
    incidents_.add("buffer_race", Severity::error, Verdict::Role::independent,
                   ledger.site(moment.event.rank, site, note), moment.order, std::move(issue));
    // One write is one finding, though it may spoil several checksums.
    drop_checksums(rank);
  }

  static void drop_checksums(RankLoans& rank) {
    for (auto& [number, borrower] : rank.unawaited) {
      for (Loan& loan : borrower.loans) loan.checksum.reset();
    }
  }

  static void excuse(RankLoans& rank) {
    for (auto& [number, borrower] : rank.unawaited) borrower.is_excused = true;
    rank.first_dropped.reset();
    drop_checksums(rank);
  }

  /// The calls of a failed group have let go of their tensors.
  static void write_off(RankLoans& rank, GroupId group) {
    std::erase_if(rank.unawaited,
                  [&](const auto& each) { return each.second.call.group == group; });
    excuse(rank);
  }

  void note_end(const Moment& moment, RankLoans& rank) {
    std::optional<PendingCall> call = rank.first_dropped;
    for (const auto& [number, borrower] : rank.unawaited) {
      if (!call && !borrower.is_excused) call = borrower.call;
    }
    if (call && !rank.may_return_early && !moment.ledger.rank(moment.event.rank).uncaught) {
      const std::string note =
          "returned without ever waiting for " + moment.ledger.call_name(*call);
      incidents_.add("buffer_race", Severity::error, Verdict::Role::cause_of_stall,
                     moment.ledger.site(moment.event.rank, call->site, note), moment.order);
    }
    rank = {};
  }

  /// Null for a rank that has made only blocking calls.
  std::vector<std::unique_ptr<RankLoans>> ranks_;
  Incidents incidents_;
};

}  // namespace

std::unique_ptr<Check> make_buffer_race_check() { return std::make_unique<BufferRaceCheck>(); }

}  // namespace ranksim::harness
