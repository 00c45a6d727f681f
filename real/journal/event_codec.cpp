#include "real/journal/event_codec.hpp"

#include "core/context/rank_context.hpp"
#include "core/model/call.hpp"
#include "core/model/failure.hpp"
#include "core/model/group_layout.hpp"
#include "core/model/plan_summary.hpp"
#include "core/model/sample_partition.hpp"
#include "core/model/stream_work.hpp"
#include "core/tensor/stand_in.hpp"
#include "core/tensor/tensor_state.hpp"

namespace ranksim::real {

using namespace detail;

RANKSIM_FIELDS(Failure, it.kind, it.message, it.site, it.peer, it.cause, it.type);
RANKSIM_FIELDS(Buffer, it.count);
RANKSIM_FIELDS(Members::Block, it.first, it.count, it.stride, it.repeats, it.repeat_stride);
RANKSIM_FIELDS(TensorValues, it.dtype, it.shape, it.bytes);
RANKSIM_FIELDS(SamplePartition, it.size, it.replicas, it.options.shuffle, it.options.seed,
               it.options.drop_last, it.options.pad, it.options.contiguous, it.epoch);
RANKSIM_FIELDS(Range, it.begin, it.end);
RANKSIM_FIELDS(Extent, it.space, it.begin, it.end);
// Only PyTorch's tensors have gaps.
RANKSIM_FIELDS(MemoryUse, it.bytes.extent, it.is_write, it.label);
RANKSIM_FIELDS(DataFlow, it.kind, it.from, it.to);
RANKSIM_FIELDS(StreamWork, it.name, it.site, it.duration, it.uses, it.flows, it.call, it.group,
               it.is_plain, it.shown_on, it.place.stream, it.place.position, it.after);
RANKSIM_FIELDS(MemoryGone, it.extent);
RANKSIM_FIELDS(MemoryUndefined, it.extent, it.cause, it.site, it.call, it.group);
RANKSIM_FIELDS(DataMoved, it.name, it.site, it.uses, it.flows, it.is_of_kernel);

template <>
struct Fields<StreamClock> {
  static void of(StreamClock& clock, Encoder& encoder) { encoder(clock.counts()); }
  static void of(StreamClock& clock, Decoder& decoder) {
    std::span<const std::int64_t> counts;
    decoder(counts);
    for (StreamId stream = 0; const std::int64_t count : counts) clock.join({stream++, count});
  }
};

template <>
struct Fields<Tensor> {
  static void of(Tensor& tensor, Encoder& encoder) {
    const TensorState& state = *Access::state(tensor);
    // The program may change a label while a callback runs, whose events need none.
    const bool has_label = RankContext::current() != nullptr;
    encoder(state.extent(), state.is_followed(), has_label ? state.label : std::string_view());
  }
  static void of(Tensor& tensor, Decoder& decoder) {
    Extent extent;
    bool is_followed = false;
    std::string label;
    decoder(extent, is_followed, label);
    tensor = stand_in_for(extent, is_followed, std::move(label));
  }
};

template <>
struct Fields<GroupLayout> {
  static void of(GroupLayout& it, Encoder& encoder) {
    encoder(it.id, it.rank, it.members.blocks());
  }
  static void of(GroupLayout& it, Decoder& decoder) {
    std::vector<Members::Block> blocks;
    decoder(it.id, it.rank, blocks);
    it.members = Members(std::move(blocks));
  }
};

RANKSIM_FIELDS(PlanSummary, it.scheme, it.protocol, it.channels, it.ranks, it.is_logged,
               it.variables);

template <>
struct Fields<std::shared_ptr<const PlanSummary>> {
  static void of(const std::shared_ptr<const PlanSummary>& it, Encoder& encoder) {
    encoder(it.get());
  }
  static void of(std::shared_ptr<const PlanSummary>& it, Decoder& decoder) {
    std::optional<PlanSummary> summary;
    decoder(summary);
    if (summary) it = std::make_shared<const PlanSummary>(*std::move(summary));
  }
};

template <>
struct Fields<Call> {
  template <class Archive>
  static void of(Call& it, Archive& archive) {
    archive(it.kind, it.site, it.made_by, it.block_terms, it.ordinal, it.serial, it.batch, it.fused,
            it.sequence, it.turn, it.dtype, it.meta, it.op.kind, it.op.factor, it.peer, it.parts,
            it.inputs, it.outputs, it.read, it.written, it.color, it.key, it.members,
            it.is_on_stream, it.plan);
    if constexpr (Archive::decodes) {
      it.made_by = Decoder::keep(it.made_by);
      point_into_stand_ins(it);
    }
  }
};

namespace {

/// A record begins with one of these, or with its event's place in Event::Detail.
enum class RemarkCode : std::uint8_t { gone = 128, undefined, moved };
static_assert(event_types.size() <= static_cast<std::size_t>(RemarkCode::gone));

template <class Kind>
Remark decoded_remark(int rank, Decoder& decoder) {
  Kind kind{};
  decoder(kind);
  return {rank, kind};
}

template <class Archive>
struct Transfer {
  Transfer& hashed(auto&... fields) {
    (field(fields), ...);
    return *this;
  }
  Transfer& unhashed(auto&... fields) { return hashed(fields...); }
  Transfer& derived(const auto&) { return *this; }

  void field(auto& value) { archive(value); }
  /// Both sides have the options, in which the reader finds it.
  void field(const Fault*&) {}

  Archive& archive;
};

template <std::size_t... Index>
Event::Detail blank(std::size_t index, std::index_sequence<Index...>) {
  Event::Detail detail;
  if (!((index == Index && (detail.emplace<Index>(), true)) || ...)) Decoder::fail();
  return detail;
}

template <class Archive>
void transfer(Event::Detail& detail, Archive& archive) {
  std::visit(
      [&]<class Kind>(Kind& event) {
        if constexpr (Kind::type.reach == EventType::local) {
          Decoder::fail();
        } else if constexpr (!std::is_empty_v<Kind>) {
          Transfer<Archive> fields{archive};
          event.fields(fields);
        }
      },
      detail);
}

}  // namespace

bool travels(const Event::Detail& detail) {
  return event_types.at(detail.index()).reach != EventType::local;
}

void encode(const Event::Detail& detail, std::string& bytes) {
  Encoder encoder(bytes);
  encoder(static_cast<std::uint8_t>(detail.index()));
  transfer(const_cast<Event::Detail&>(detail), encoder);
}

Event::Detail decode(Decoder& decoder) {
  std::uint8_t index = 0;
  decoder(index);
  Event::Detail detail =
      blank(index, std::make_index_sequence<std::variant_size_v<Event::Detail>>());
  transfer(detail, decoder);
  return detail;
}

bool encode(const Remark& remark, std::string& bytes) {
  Encoder encoder(bytes);
  if (const auto* gone = remark.as<MemoryGone>()) {
    encoder(RemarkCode::gone, *gone);
  } else if (const auto* undefined = remark.as<MemoryUndefined>()) {
    encoder(RemarkCode::undefined, *undefined);
  } else if (const auto* moved = remark.as<DataMoved>()) {
    encoder(RemarkCode::moved, *moved);
  } else {
    return false;
  }
  return true;
}

bool is_remark(std::string_view bytes) {
  return !bytes.empty() && RemarkCode{static_cast<std::uint8_t>(bytes[0])} >= RemarkCode::gone;
}

Remark decode_remark(int rank, Decoder& decoder) {
  RemarkCode code = RemarkCode::gone;
  decoder(code);
  switch (code) {
    case RemarkCode::gone: return decoded_remark<MemoryGone>(rank, decoder);
    case RemarkCode::undefined: return decoded_remark<MemoryUndefined>(rank, decoder);
    case RemarkCode::moved: return decoded_remark<DataMoved>(rank, decoder);
  }
  Decoder::fail();
}

}  // namespace ranksim::real
