#include "real/journal/event_codec.hpp"

#include "core/model/call.hpp"
#include "core/model/failure.hpp"
#include "core/model/group_layout.hpp"
#include "core/model/sample_partition.hpp"
#include "core/tensor/tensor_state.hpp"

namespace ranksim::real {

using namespace detail;

RANKSIM_FIELDS(Failure, it.kind, it.message, it.site, it.peer);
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
    if constexpr (Archive::decodes) it.made_by = archive.names().keep(it.made_by);
  }
};

RANKSIM_FIELDS(ProgramThrew, it.failure);
RANKSIM_FIELDS(UsageRejected, it.message, it.site);
RANKSIM_FIELDS(WaitBegan, it.reason, it.site, it.deadline, it.call, it.what, it.peer, it.unwinding);
RANKSIM_FIELDS(WaitEnded, it.failed);
RANKSIM_FIELDS(GroupJoined, it.layout);
RANKSIM_FIELDS(GroupLeft, it.group);
RANKSIM_FIELDS(GroupAborted, it.group, it.site);
RANKSIM_FIELDS(Regrouped, it.group);
RANKSIM_FIELDS(GroupLabelled, it.group, it.label);
RANKSIM_FIELDS(CallIssued, it.group, it.number, it.call, it.timeout);
RANKSIM_FIELDS(CleaningUp, it.handled);
RANKSIM_FIELDS(CallStarted, it.group, it.number);
RANKSIM_FIELDS(CallFinished, it.group, it.number, it.failure);
RANKSIM_FIELDS(CallAwaited, it.number);
RANKSIM_FIELDS(FailureRaised, it.group, it.site);
RANKSIM_FIELDS(CallDropped, it.number);
RANKSIM_FIELDS(OutputMade, it.name, it.values);
RANKSIM_FIELDS(ReplicaOffered, it.group, it.label, it.values, it.site, it.holders);
RANKSIM_FIELDS(CheckFailed, it.message, it.site, it.is_assertion);
RANKSIM_FIELDS(TestSkipped, it.message, it.site);
RANKSIM_FIELDS(ScopeEntered, it.name);
RANKSIM_FIELDS(StoreQueried, it.query, it.key, it.site);
RANKSIM_FIELDS(FaultFired, it.origin, it.end, it.accident);
RANKSIM_FIELDS(RankLost, it.fault);
RANKSIM_FIELDS(JobRestarted, it.is_next_round);
RANKSIM_FIELDS(RunStopped, it.reason, it.spinner);
RANKSIM_FIELDS(SamplesServed, it.partition, it.share, it.sampler, it.made_at, it.site);
RANKSIM_FIELDS(RemainderAsked, it.kind, it.size, it.sampler, it.made_at);
RANKSIM_FIELDS(SamplerGone, it.sampler);

namespace {

template <class Kind, class... Others>
constexpr bool is_among = (std::is_same_v<Kind, Others> || ...);

/// A new kind of event does not compile until it has its fields above, or is listed here.
template <class Kind>
constexpr bool stays = is_among<Kind, DataTaken, DataDelivered, TensorAccessed, MemoryExposed,
                                TensorDiscarded, Logged, StoreServed, StoreClosed, PortUsed,
                                PacketArrived, BitFlipped, InputPoisoned, HeldBack>;

template <std::size_t... Index>
Event::Detail blank(std::size_t index, std::index_sequence<Index...>) {
  Event::Detail detail;
  if (!((index == Index && (detail.emplace<Index>(), true)) || ...)) Decoder::fail();
  return detail;
}

template <class Detail, class Archive>
void transfer(Detail& detail, Archive& archive) {
  std::visit(
      [&]<class Kind>(Kind& event) {
        if constexpr (stays<std::remove_const_t<Kind>>) {
          Decoder::fail();
        } else {
          archive(event);
        }
      },
      detail);
}

}  // namespace

bool travels(const Event::Detail& detail) {
  return std::visit([]<class Kind>(const Kind&) { return !stays<Kind>; }, detail);
}

void encode(const Event::Detail& detail, std::string& bytes) {
  Encoder encoder(bytes);
  encoder(static_cast<std::uint8_t>(detail.index()));
  transfer(detail, encoder);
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
