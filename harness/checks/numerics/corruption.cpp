#include <fmt/core.h>

#include <algorithm>

#include "core/numerics/convert.hpp"
#include "core/numerics/magnitude.hpp"
#include "core/support/text.hpp"
#include "core/tensor/tensor_state.hpp"
#include "harness/checks/makers.hpp"
#include "harness/checks/numerics/clean_replay.hpp"
#include "harness/checks/open_calls.hpp"

namespace ranksim::harness {
namespace {

using namespace detail;

/// A weak pointer names an allocation for good, where an address could be used again.
struct Memory {
  std::weak_ptr<Storage> storage;
  Extent extent;
};

/// What a rank got from a call in which a bit flipped.
struct Result {
  Issuer issuer;
  int group_rank;
  std::vector<std::byte> bytes;
  /// Those that the program has not discarded.
  std::vector<Memory> outputs;
  std::string damage{};  ///< Once it has been compared: "element 2 is 8, not 2".
};

struct Flip {
  Issuer sender;
  int to;
  std::uint64_t bit;
  std::size_t fault;
  std::uint64_t order;
  std::string call;
};

struct Pairing {
  std::map<int, CallCopy> copies;
  std::optional<Flip> flip;
  std::vector<Result> results;
};

std::vector<std::byte> bytes_of(const Call& call) {
  std::vector<std::byte> bytes;
  for (const Buffer& buffer : call.results())
    bytes.insert(bytes.end(), buffer.data, buffer.data + (buffer.count * size_of(call.dtype)));
  return bytes;
}

/// Keeps only the results that differ from those of a clean replay.
void find_damage(Pairing& pairing, GroupId group, const JobState& job) {
  replay_cleanly(pairing.copies, group, job);
  for (Result& result : pairing.results) {
    const Call& clean_call = pairing.copies.at(result.group_rank).call();
    const std::vector<std::byte> clean = bytes_of(clean_call);
    const auto byte = std::ranges::mismatch(result.bytes, clean).in1 - result.bytes.begin();
    if (byte == std::ssize(clean)) continue;
    const std::int64_t width = size_of(clean_call.dtype);
    const auto value_in = [&](const std::vector<std::byte>& bytes) {
      return format_scalar(to_scalar(bytes.data() + (byte / width * width), clean_call.dtype));
    };
    const std::string got = value_in(result.bytes);
    const std::string right = value_in(clean);
    result.damage =
        fmt::format("element {} is {}, {}", byte / width, got,
                    got == right ? "with other bits than it should have" : "not " + right);
    result.bytes = {};
  }
  std::erase_if(pairing.results, [](const Result& result) { return result.damage.empty(); });
  std::ranges::sort(pairing.results, {}, [](const Result& result) { return result.issuer.rank; });
  pairing.copies.clear();
}

/// `corruption`: a flipped bit changed what a call gave some rank, and that rank did not discard
/// it. A flip that a max or a rounding has swallowed is no finding.
class CorruptionCheck final : public Check {
 public:
  EventKinds interests() const override {
    return event_kinds<DataTaken, BitFlipped, DataDelivered, TensorDiscarded>();
  }

  void observe(const Moment& moment) override {
    const Event& event = moment.event;
    const JobState& job = moment.job;
    if (const auto* taken = event.as<DataTaken>()) {
      copy(moment, taken->group, *taken->call);
    } else if (const auto* flipped = event.as<BitFlipped>()) {
      const Call& call = *flipped->call;
      std::optional<Flip>& flip = open_[CallKey::of(event.rank, flipped->group, call, job)].flip;
      if (flip) return;
      flip = {{event.rank, call.site}, flipped->to,  flipped->bit,
              flipped->fault,          moment.order, job.call_name(call, flipped->group)};
    } else if (const auto* delivered = event.as<DataDelivered>()) {
      note_finish(moment, delivered->group, *delivered->call);
    } else if (const auto* discarded = event.as<TensorDiscarded>()) {
      discard(event.rank, *Access::state(*discarded->tensor));
    }
  }

  void conclude(const JobState& job, std::vector<Verdict>& verdicts) override {
    open_.for_each([&](const CallKey& key, Pairing& pairing) { judge(key, pairing, job); });
    if (damaged_.empty()) return;
    const Pairing& first = *std::ranges::min_element(
        damaged_, {}, [](const Pairing& each) { return each.flip->order; });
    verdicts.push_back({describe(first, job),
                        Verdict::Role::independent,
                        first.flip->order,
                        {"check_failed", "divergence", "non_finite", "overflow", "precision"}});
  }

 private:
  void copy(const Moment& moment, GroupId group, const Call& call) {
    const int rank = moment.event.rank;

    open_[CallKey::of(rank, group, call, moment.job)].copies.try_emplace(
        moment.job.membership(rank, group)->group_rank, call);
  }

  void note_finish(const Moment& moment, GroupId group, const Call& call) {
    const JobState& job = moment.job;
    const int rank = moment.event.rank;
    const CallKey key = CallKey::of(rank, group, call, job);
    Pairing* const pairing = open_.find(key);
    if (pairing == nullptr) return;
    if (pairing->flip && !call.written.empty()) {
      Result& result = pairing->results.emplace_back(Result{
          {rank, call.site}, job.membership(rank, key.group)->group_rank, bytes_of(call), {}});
      for (const Tensor& tensor : call.written)
        result.outputs.push_back({Access::state(tensor)->storage, Access::state(tensor)->extent()});
    }
    open_.count(key, job, [&](Pairing& complete) { judge(key, complete, job); });
  }

  void judge(const CallKey& key, Pairing& pairing, const JobState& job) {
    // A program that has let this many go by is not going to discard the first.
    constexpr std::size_t damaged_max = 64;
    if (!pairing.flip || damaged_.size() == damaged_max) return;
    find_damage(pairing, key.group, job);
    damaged_.push_back(std::move(pairing));
    drop_discarded();
  }

  void discard(int rank, const TensorState& tensor) {
    const auto is_covered = [&, extent = tensor.extent()](const Memory& output) {
      return output.storage.lock() == tensor.storage && extent.begin <= output.extent.begin &&
             output.extent.end <= extent.end;
    };
    const auto mark = [&](Pairing& pairing) {
      for (Result& result : pairing.results) {
        if (result.issuer.rank == rank) std::erase_if(result.outputs, is_covered);
      }
    };
    open_.for_each([&](const CallKey&, Pairing& pairing) { mark(pairing); });
    std::ranges::for_each(damaged_, mark);
    drop_discarded();
  }

  void drop_discarded() {
    for (Pairing& pairing : damaged_)
      std::erase_if(pairing.results, [](const Result& result) { return result.outputs.empty(); });
    damaged_.remove_if([](const Pairing& pairing) { return pairing.results.empty(); });
  }

  static Finding describe(const Pairing& pairing, const JobState& job) {
    const Flip& flip = *pairing.flip;
    Finding finding{.kind = "corruption",
                    .culprits = sorted_set({flip.sender.rank, flip.to}),
                    .sites = {flip.sender.at(
                        fmt::format("sent it, and bit {} of byte {} of that transfer flipped",
                                    flip.bit % 8, flip.bit / 8))},
                    .faults = {job.faults()[flip.fault].fault}};
    std::vector<int> reached;
    for (const Result& result : pairing.results) {
      reached.push_back(result.issuer.rank);
      finding.sites.push_back(result.issuer.at("got a result whose " + result.damage));
    }
    finding.message = fmt::format(
        "a bit flipped on the way from rank {} to rank {} in {}, and reached the output of {}\n"
        "on rank {}, {}",
        flip.sender.rank, flip.to, flip.call, format_ranks(reached), reached.front(),
        pairing.results.front().damage);
    finding.victims = without(reached, finding.culprits);
    return finding;
  }

  OpenCalls<Pairing> open_;
  std::list<Pairing> damaged_;
};

}  // namespace

std::unique_ptr<Check> make_corruption_check() { return std::make_unique<CorruptionCheck>(); }

}  // namespace ranksim::harness
