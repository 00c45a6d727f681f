#include "real/journal/event_codec.hpp"

#include "core/model/call.hpp"
#include "core/model/failure.hpp"
#include "core/model/group_layout.hpp"
#include "core/model/sample_partition.hpp"
#include "core/tensor/tensor_state.hpp"

namespace ranksim::real {

using namespace detail;

RANKSIM_FIELDS(Failure, it.kind, it.message, it.site, it.peer, it.cause, it.type);
RANKSIM_FIELDS(Buffer, it.count);
RANKSIM_FIELDS(Members::Block, it.first, it.count, it.stride, it.repeats, it.repeat_stride);
RANKSIM_FIELDS(TensorValues, it.dtype, it.shape, it.bytes);
RANKSIM_FIELDS(SamplePartition, it.size, it.replicas, it.options.shuffle, it.options.seed,
               it.options.drop_last, it.options.pad, it.options.contiguous, it.epoch);

template <>
struct Fields<Tensor> {
  static void of(Tensor& tensor, Encoder& encoder) { encoder(tensor.label()); }
  static void of(Tensor& tensor, Decoder& decoder) {
    tensor = allocate_tensor(meta_device(), {}, DType::uint8, {});
    decoder(Access::state(tensor)->label);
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

template <>
struct Fields<Call> {
  template <class Archive>
  static void of(Call& it, Archive& archive) {
    archive(it.kind, it.site, it.made_by, it.block_terms, it.ordinal, it.serial, it.batch, it.fused,
            it.sequence, it.turn, it.dtype, it.meta, it.op.kind, it.op.factor, it.peer, it.parts,
            it.inputs, it.outputs, it.read, it.written, it.color, it.key, it.members);
    if constexpr (Archive::decodes) it.made_by = Decoder::keep(it.made_by);
  }
};

namespace {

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

}  // namespace ranksim::real
