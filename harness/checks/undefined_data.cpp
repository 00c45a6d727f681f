#include <fmt/core.h>

#include <algorithm>
#include <numeric>
#include <unordered_map>

#include "core/tensor/tensor_state.hpp"
#include "harness/checks/incidents.hpp"
#include "harness/checks/table.hpp"
#include "harness/checks/undefined_bytes.hpp"

namespace ranksim::harness {
namespace {

using namespace detail;
using Piece = UndefinedBytes::Piece;
using WhyUndefined = MemoryUndefined::Cause;

std::uintptr_t length_of(const Extent& extent) { return extent.end - extent.begin; }

bool is_all_of(const std::vector<Piece>& pieces, const Extent& extent) {
  std::uintptr_t length = 0;
  for (const Piece& piece : pieces) length += length_of(piece.extent);
  return length == length_of(extent);
}

/// The same elements of `to`, whose dtype may be another.
Extent same_elements(const Extent& part, const Extent& from, const Extent& to) {
  const std::uintptr_t unit = std::gcd(length_of(from), length_of(to));
  const std::uintptr_t from_width = length_of(from) / unit;
  const std::uintptr_t to_width = length_of(to) / unit;
  return {to.space, to.begin + ((part.begin - from.begin) / from_width * to_width),
          to.begin + ((part.end - from.begin + from_width - 1) / from_width * to_width)};
}

/// Of a buffer in its tensor, which is one of `tensors`. A meta buffer has no address, but follows
/// the tensor's earlier ones.
std::uintptr_t offset_in(const TensorState& tensor, std::span<const Buffer> side, std::size_t index,
                         std::size_t tensors, const Call& call) {
  if (!call.meta) return static_cast<std::uintptr_t>(side[index].data - tensor.data());
  std::int64_t count = 0;
  for (std::size_t each = index % tensors; each < index; each += tensors) count += side[each].count;
  return static_cast<std::uintptr_t>(count * size_of(call.dtype));
}

/// Where each part of one block of a call is, in the program's memory. A part of a tensor that is
/// not followed keeps its length, in a space that nothing is in.
std::vector<Extent> block_of(const Call& call, bool is_output, int block) {
  constexpr std::uintptr_t nowhere = UINTPTR_MAX;
  const auto parts = static_cast<std::size_t>(call.parts);
  const std::span<const Buffer> side = is_output ? call.results() : call.sources();
  const auto& tensors = is_output ? call.written : call.read;
  std::vector<Extent> extents;
  for (std::size_t part = 0; part < parts; ++part) {
    const std::size_t index = (static_cast<std::size_t>(block) * parts) + part;
    // Either each buffer is a tensor, or each part's buffers divide one.
    const TensorState& tensor = *Access::state(tensors[index % tensors.size()]);
    const Extent all = tensor.extent();
    const auto begin = all.begin + offset_in(tensor, side, index, tensors.size(), call);
    const auto bytes = static_cast<std::uintptr_t>(side[index].count * size_of(call.dtype));
    extents.push_back({tensor.is_followed() ? all.space : nowhere, begin, begin + bytes});
  }
  return extents;
}

/// `undefined_data`: the program acted on memory that was never written, on a failed call's output,
/// or on what an in-place reduce_scatter leaves. Such data may be copied and sent, as padding is,
/// so its marks follow it byte for byte, in the order in which the work runs.
class UndefinedDataCheck final : public Check {
 public:
  explicit UndefinedDataCheck(bool follows_meta_calls) : follows_meta_calls_(follows_meta_calls) {}

  EventKinds interests() const override {
    if (ranks_.empty()) return {};
    const EventKinds of_data = event_kinds<DataTaken, DataDelivered, MemoryExposed>();
    return follows_meta_calls_ ? of_data | event_kinds<CallIssued, CallStarted, CallFinished>()
                               : of_data;
  }

  void observe(const Moment& moment) override {
    const Event& event = moment.event;
    if (const auto* exposed = event.as<MemoryExposed>()) {
      ranks_[event.rank].define(exposed->extent);
    } else if (const auto* taken = event.as<DataTaken>()) {
      if (moment.pairing != nullptr) take(moment, moment.pairing, *taken);
    } else if (const auto* delivered = event.as<DataDelivered>()) {
      deliver(moment, moment.pairing, *delivered);
    } else {
      follow_meta_call(moment);
    }
  }

  void hear(const Remark& remark, std::uint64_t order, const JobState& job) override {
    if (const auto* undefined = remark.as<MemoryUndefined>()) {
      changes_interests |= ranks_.empty();
      ranks_[remark.rank].mark({undefined->extent, origin_of(*undefined, remark.rank, job)});
    } else if (const auto* moved = remark.as<DataMoved>()) {
      if (ranks_.contains(remark.rank)) follow(*moved, remark.rank, order, job);
    } else if (const auto* gone = remark.as<MemoryGone>()) {
      if (ranks_.contains(remark.rank)) ranks_[remark.rank].define(gone->extent);
    }
  }

  void conclude(const JobState&, std::vector<Verdict>& verdicts) override {
    const std::size_t first = verdicts.size();
    incidents_.conclude(verdicts);
    for (Verdict& verdict : std::span(verdicts).subspan(first))
      verdict.consequences = {"check_failed", "divergence"};
  }

 private:
  /// Undefined bytes that a rank has brought to a call, by their offsets in one of its blocks.
  struct Parcel {
    int sender;
    Piece piece;
  };
  /// By that block.
  using Parcels = std::multimap<int, Parcel>;

  static std::shared_ptr<const UndefinedOrigin> origin_of(const MemoryUndefined& undefined,
                                                          int rank, const JobState& job) {
    std::string note = "memory that was never written";
    if (undefined.call != nullptr) {
      const std::string call = job.call_name(*undefined.call, undefined.group);
      note = undefined.cause == WhyUndefined::failed_call
                 ? fmt::format("the output of {}, which failed,", call)
                 : fmt::format("what the in-place {} left of its input", call);
    }
    return std::make_shared<const UndefinedOrigin>(
        UndefinedOrigin{undefined.cause, job.site(rank, undefined.site, std::move(note))});
  }

  /// It has no events for its data, which it takes as it starts and delivers as it finishes.
  void follow_meta_call(const Moment& moment) {
    const Event& event = moment.event;
    if (const CallIssued* const issued = moment.live_call(); issued && issued->call->meta) {
      meta_calls_[{event.rank, issued->number}].emplace_back(issued->call, moment.pairing);
    } else if (const auto* started = event.as<CallStarted>()) {
      for (const auto& [call, pairing] : meta_calls_[{event.rank, started->number}])
        take(moment, pairing, {started->group, call});
    } else if (const auto* finished = event.as<CallFinished>()) {
      const auto entry = meta_calls_.extract({event.rank, finished->number});
      if (!entry || finished->failure != nullptr) return;
      for (const auto& [call, pairing] : entry.mapped())
        deliver(moment, pairing, {finished->group, call});
    }
  }

  void take(const Moment& moment, Pairing* pairing, const DataTaken& taken) {
    const Call& call = *taken.call;
    const UndefinedBytes& bytes = ranks_[moment.event.rank];
    const auto has_some = [&](const Tensor& tensor) {
      return bytes.has_any_in(Access::state(tensor)->extent());
    };
    if (std::ranges::none_of(call.read, has_some)) return;
    const int sender = moment.job.membership(moment.event.rank, taken.group)->group_rank;
    for (int block = 0; block < call.blocks(call.sources()); ++block) {
      std::uintptr_t offset = 0;
      for (const Extent& part : block_of(call, false, block)) {
        for (Piece piece : bytes.pieces_in(part)) {
          piece.extent = {0, piece.extent.begin - part.begin + offset,
                          piece.extent.end - part.begin + offset};
          pairing->slot<Parcels>(this).emplace(block, Parcel{sender, std::move(piece)});
        }
        offset += length_of(part);
      }
    }
  }

  void deliver(const Moment& moment, Pairing* pairing, const DataDelivered& delivered) {
    const Call& call = *delivered.call;
    UndefinedBytes& bytes = ranks_[moment.event.rank];
    for (const Tensor& tensor : call.written) bytes.define(Access::state(tensor)->extent());
    const Parcels* const parcels = pairing == nullptr ? nullptr : pairing->find_slot<Parcels>(this);
    if (parcels == nullptr || call.written.empty()) return;
    const int receiver = moment.job.membership(moment.event.rank, delivered.group)->group_rank;
    const auto [first, last] = parcels->equal_range(is_wide(call.type().input) ? receiver : 0);
    for (auto entry = first; entry != last; ++entry) {
      const auto& [sender, piece] = entry->second;
      std::uintptr_t offset = 0;
      for (const Extent& part : block_of(call, true, is_wide(call.type().output) ? sender : 0)) {
        const std::uintptr_t begin = std::max(piece.extent.begin, offset);
        const std::uintptr_t end = std::min(piece.extent.end, offset + length_of(part));
        if (begin < end && part.space != UINTPTR_MAX) {
          bytes.mark(
              {{part.space, part.begin + begin - offset, part.begin + end - offset}, piece.origin});
        }
        offset += length_of(part);
      }
    }
  }

  void follow(const DataMoved& moved, int rank, std::uint64_t order, const JobState& job) {
    using Kind = DataFlow::Kind;
    UndefinedBytes& bytes = ranks_[rank];
    std::vector<Piece> made;
    for (const DataFlow& flow : moved.flows) {
      const std::vector<Piece> pieces = bytes.pieces_in(flow.from);
      if (pieces.empty()) continue;
      const bool is_whole = is_all_of(pieces, flow.from);
      if (!is_whole && (flow.has_gaps || flow.kind == Kind::from_some)) continue;
      if (flow.kind == Kind::decided_on || flow.kind == Kind::copied_to_host) {
        const auto told = std::ranges::find_if(pieces, [&](const Piece& piece) {
          const bool may_be_padding = piece.origin->cause == WhyUndefined::never_written;
          return is_whole || flow.kind == Kind::decided_on || !may_be_padding;
        });
        if (told != pieces.end()) report(*told->origin, moved, rank, order, job);
      } else if (flow.kind == Kind::by_element && !flow.has_gaps) {
        for (const Piece& piece : pieces)
          made.push_back({same_elements(piece.extent, flow.from, flow.to), piece.origin});
      } else {
        made.push_back({flow.to, pieces.front().origin});
      }
    }
    for (const MemoryUse& use : moved.uses) {
      if (use.is_write) bytes.define(use.bytes);
    }
    for (const Piece& piece : made) bytes.mark(piece);
  }

  /// The culprit is the rank from which the data has come.
  void report(const UndefinedOrigin& origin, const DataMoved& moved, int rank, std::uint64_t order,
              const JobState& job) {
    FindingSite site = origin.site;
    site.note += " has reached a result or a decision";
    const std::string reader = moved.name.empty() ? "" : fmt::format(", with {}", moved.name);
    static constexpr std::array advice{
        "write all of the tensor before it is used, or make it with zeros",
        "after an error, compute the tensor anew before you use it",
        "use only this rank's block, or give the call an output of its own"};
    incidents_.add({.kind = "undefined_data",
                    .site = std::move(site),
                    .order = order,
                    .role = Verdict::Role::independent,
                    .related = job.site(rank, moved.site, "used values that depend on it" + reader),
                    .help = advice.at(static_cast<std::size_t>(origin.cause))});
  }

  bool follows_meta_calls_;
  std::map<std::pair<int, CallNumber>, std::vector<std::pair<const Call*, Pairing*>>> meta_calls_;
  std::unordered_map<int, UndefinedBytes> ranks_;
  Incidents incidents_;
};

}  // namespace

std::unique_ptr<Check> make_undefined_data_check(const Options& options) {
  return std::make_unique<UndefinedDataCheck>(options.shapes_only);
}

}  // namespace ranksim::harness
