#include "harness/state/digest.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <ranksim/fault.hpp>

#include "core/model/call.hpp"
#include "core/model/failure.hpp"
#include "core/model/group_layout.hpp"
#include "core/model/sample_partition.hpp"
#include "core/support/hash.hpp"
#include "core/tensor/tensor_state.hpp"

namespace ranksim::harness {
namespace {

using namespace detail;

/// There is no catch-all overload, so a new kind of event has to say what of it counts.
struct FieldsOf {
  template <class... Fields>
  void add(Fields... fields) const {
    digest->add_words(static_cast<std::uint64_t>(fields)...);
  }
  void add_text(std::string_view text) const { add(hash_text(text)); }
  void add_outcome(const Failure* failure) const {
    add(failure != nullptr, failure != nullptr ? failure->kind : ErrorKind{});
  }
  void add_values(const TensorValues& values) const {
    add(values.dtype, hash_bytes(std::as_bytes(values.shape)), hash_bytes(values.bytes));
  }

  void operator()(const RankStarted&) const {}
  void operator()(const ProgramThrew& event) const { add_outcome(event.failure); }
  void operator()(const RankEnded&) const {}
  void operator()(const UsageRejected&) const {}
  void operator()(const WaitBegan& event) const {
    add(event.reason, event.deadline.count(), event.call);
  }
  void operator()(const WaitEnded& event) const { add(event.failed); }
  void operator()(const GroupJoined& event) const {
    add(event.layout->id, event.layout->rank, event.layout->size());
  }
  void operator()(const GroupLabelled& event) const { add(event.group); }
  void operator()(const CallIssued& event) const {
    const Call& call = *event.call;
    add(event.group, call.kind, call.dtype, call.op.kind,
        std::bit_cast<std::uint64_t>(call.op.factor), call.peer, call.color.value_or(-1), call.key);
    for (const Buffer& buffer : call.inputs) add(buffer.count);
    for (const Buffer& buffer : call.outputs) add(buffer.count);
  }
  void operator()(const CallStarted& event) const { add(event.number); }
  void operator()(const CallFinished& event) const {
    add(event.number);
    add_outcome(event.failure);
  }
  void operator()(const CallAwaited& event) const { add(event.number); }
  void operator()(const TensorAccessed& event) const {
    add(event.mode, event.extent.end - event.extent.begin);
  }
  void operator()(const OutputMade& event) const {
    add_text(event.name);
    add_values(event.values);
  }
  void operator()(const ReplicaOffered& event) const {
    add(event.group);
    add_values(event.values);
  }
  void operator()(const CheckFailed&) const {}
  void operator()(const TestSkipped&) const {}
  void operator()(const Logged&) const {}
  void operator()(const ScopeEntered&) const {}
  void operator()(const ScopeLeft&) const {}
  void operator()(const StoreQueried& event) const {
    add(event.query);
    add_text(event.key);
  }
  void operator()(const PortUsed& event) const {
    add(event.what, event.host, event.port, event.owner);
  }
  void operator()(const PacketArrived& event) const { add(event.from, event.bytes); }
  void operator()(const GroupLeft& event) const { add(event.group); }
  void operator()(const GroupAborted& event) const { add(event.group); }
  void operator()(const Regrouped& event) const { add(event.group); }
  void operator()(const FailureRaised& event) const { add(event.group); }
  void operator()(const CleaningUp&) const {}
  // What a call delivers follows from what all have brought, and from the faults.
  void operator()(const DataTaken& event) const {
    const Call& call = *event.call;
    const auto may_vary = [](const Tensor& tensor) { return Access::state(tensor)->may_vary; };
    if (std::ranges::any_of(call.read, may_vary)) return;
    for (const Buffer& buffer : call.sources())
      add(hash_bytes({buffer.data, static_cast<std::size_t>(buffer.count * size_of(call.dtype))}));
  }
  void operator()(const DataDelivered&) const {}
  void operator()(const CallDropped& event) const { add(event.number); }
  void operator()(const Synchronized&) const {}
  void operator()(const MemoryExposed&) const {}
  void operator()(const TensorDiscarded&) const {}
  void operator()(const StoreServed& event) const {
    add(event.use, event.number);
    add_text(event.key);
    if (event.value != nullptr) add_text(*event.value);
  }
  void operator()(const StoreClosed& event) const { add(event.server); }
  void operator()(const FaultFired& event) const { add(event.fault->kind(), event.end.count()); }
  void operator()(const RankLost& event) const { add(event.fault); }
  void operator()(const RankResumed&) const {}
  void operator()(const BitFlipped& event) const { add(event.to, event.bit); }
  void operator()(const InputPoisoned& event) const { add(event.fault); }
  void operator()(const JobRestarted&) const {}
  // An interrupted run is replayed up to a limit.
  void operator()(const RunStopped& event) const {
    add(event.reason != RunStopped::Reason::nothing_can_move);
  }
  void operator()(const SamplesServed& event) const {
    const auto& [size, replicas, options, epoch] = *event.partition;
    add(size, replicas, options.shuffle, options.seed, options.drop_last, options.pad,
        options.contiguous, epoch, event.share);
  }
  void operator()(const RemainderAsked& event) const { add(event.kind, event.size); }
  void operator()(const SamplerGone& event) const { add(event.sampler); }
  void operator()(const HeldBack& event) const { add(event.duration.count()); }

  Digest* digest;
};

}  // namespace

void Digest::add(const Event& event) {
  const FieldsOf fields{this};
  fields.add(event.detail.index(), event.rank, event.time.count());
  std::visit(fields, event.detail);
}

void Digest::flush() {
  hash_ = hash_bytes(std::as_bytes(std::span(words_).first(used_)), hash_);
  used_ = 0;
}

std::uint64_t Digest::so_far() {
  flush();
  return hash_;
}

std::string Digest::finish() { return fmt::format("{:016x}", so_far()); }

}  // namespace ranksim::harness
