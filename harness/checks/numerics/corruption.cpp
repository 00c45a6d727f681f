#include <fmt/core.h>

#include <algorithm>
#include <list>

#include "core/numerics/convert.hpp"
#include "core/support/text.hpp"
#include "core/tensor/tensor_state.hpp"
#include "harness/checks/numerics/clean_replay.hpp"
#include "harness/checks/table.hpp"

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

struct Exchange {
  std::map<int, CallCopy> copies;
  std::optional<Flip> flip;
  /// By rank.
  std::map<int, Result> results;
  int delivered = 0;
};

std::vector<std::byte> bytes_of(const Call& call) {
  std::vector<std::byte> bytes;
  for (const Buffer& buffer : call.results())
    bytes.insert(bytes.end(), buffer.data, buffer.data + (buffer.count * size_of(call.dtype)));
  return bytes;
}

/// Keeps only the results that differ from those of a clean replay.
void find_damage(Exchange& exchange, GroupId group, const JobState& job) {
  replay_cleanly(exchange.copies, group, job);
  for (auto& [rank, result] : exchange.results) {
    const Call& clean_call = exchange.copies.at(result.group_rank).call();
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
  std::erase_if(exchange.results, [](const auto& each) { return each.second.damage.empty(); });
  exchange.copies.clear();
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
    if (const auto* discarded = event.as<TensorDiscarded>())
      discard(event.rank, *Access::state(*discarded->tensor), moment.pairings);
    if (moment.pairing == nullptr) return;
    auto& exchange = moment.pairing->slot<Exchange>(this);
    const int group_rank = job.membership(event.rank, moment.pairing->key.group)->group_rank;
    if (const auto* taken = event.as<DataTaken>()) {
      exchange.copies.try_emplace(group_rank, *taken->call);
    } else if (const auto* flipped = event.as<BitFlipped>()) {
      const Call& call = *flipped->call;
      if (exchange.flip) return;
      exchange.flip = {{event.rank, call.site}, flipped->to,  flipped->bit,
                       flipped->fault,          moment.order, job.call_name(call, flipped->group)};
    } else if (const auto* delivered = event.as<DataDelivered>()) {
      if (exchange.flip) keep_result(exchange, event.rank, group_rank, *delivered->call);
      if (++exchange.delivered == moment.pairing->parties) close(*moment.pairing, job);
    }
  }

  void close(Pairing& pairing, const JobState& job) override {
    // A program that has let this many go by is not going to discard the first.
    constexpr std::size_t damaged_max = 64;
    Exchange exchange = std::exchange(pairing.slot<Exchange>(this), {});
    if (!exchange.flip || damaged_.size() == damaged_max) return;
    find_damage(exchange, pairing.key.group, job);
    damaged_.push_back(std::move(exchange));
    drop_discarded();
  }

  void conclude(const JobState& job, std::vector<Verdict>& verdicts) override {
    if (damaged_.empty()) return;
    const Exchange& first = *std::ranges::min_element(
        damaged_, {}, [](const Exchange& each) { return each.flip->order; });
    verdicts.push_back({describe(first, job),
                        Verdict::Role::independent,
                        first.flip->order,
                        {"check_failed", "divergence", "non_finite", "overflow", "precision"}});
  }

 private:
  static void keep_result(Exchange& exchange, int rank, int group_rank, const Call& call) {
    if (call.written.empty()) return;
    Result& result = exchange.results[rank] = {{rank, call.site}, group_rank, bytes_of(call), {}};
    for (const Tensor& tensor : call.written)
      result.outputs.push_back({Access::state(tensor)->storage, Access::state(tensor)->extent()});
  }

  void discard(int rank, const TensorState& tensor, Pairings& pairings) {
    const auto is_covered = [&, extent = tensor.extent()](const Memory& output) {
      return output.storage.lock() == tensor.storage && extent.begin <= output.extent.begin &&
             output.extent.end <= extent.end;
    };
    const auto mark = [&](Exchange& exchange) {
      if (const auto result = exchange.results.find(rank); result != exchange.results.end())
        std::erase_if(result->second.outputs, is_covered);
    };
    for (Pairing* const pairing : pairings.open()) mark(pairing->slot<Exchange>(this));
    std::ranges::for_each(damaged_, mark);
    drop_discarded();
  }

  void drop_discarded() {
    for (Exchange& exchange : damaged_)
      std::erase_if(exchange.results, [](const auto& each) { return each.second.outputs.empty(); });
    damaged_.remove_if([](const Exchange& exchange) { return exchange.results.empty(); });
  }

  static Finding describe(const Exchange& exchange, const JobState& job) {
    const Flip& flip = *exchange.flip;
    Finding finding{.kind = "corruption",
                    .culprits = sorted_set({flip.sender.rank, flip.to}),
                    .sites = {flip.sender.at(
                        fmt::format("sent it, and bit {} of byte {} of that transfer flipped",
                                    flip.bit % 8, flip.bit / 8))},
                    .faults = {job.faults()[flip.fault].fault}};
    std::vector<int> reached;
    for (const auto& [rank, result] : exchange.results) {
      reached.push_back(rank);
      finding.sites.push_back(result.issuer.at("got a result whose " + result.damage));
    }
    finding.message = fmt::format(
        "a bit flipped on the way from rank {} to rank {} in {}, and reached the output of {}\n"
        "on rank {}, {}",
        flip.sender.rank, flip.to, flip.call, format_ranks(reached), reached.front(),
        exchange.results.begin()->second.damage);
    finding.victims = without(reached, finding.culprits);
    return finding;
  }

  std::list<Exchange> damaged_;
};

}  // namespace

std::unique_ptr<Check> make_corruption_check(const Options& options) {
  // It copies every call's inputs, which only a run that may flip a bit has to pay for.
  const bool may_flip = std::ranges::any_of(options.faults, [](const Fault& fault) {
    return fault.kind() == Fault::Kind::corrupt || fault.kind() == Fault::Kind::random;
  });
  return may_flip ? std::make_unique<CorruptionCheck>() : nullptr;
}

}  // namespace ranksim::harness
