#include "harness/state/digest.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <ranksim/fault.hpp>

#include "core/model/call.hpp"
#include "core/model/failure.hpp"
#include "core/model/group_layout.hpp"
#include "core/model/sample_partition.hpp"
#include "core/model/stream_work.hpp"
#include "core/numerics/magnitude.hpp"
#include "core/support/assert.hpp"
#include "core/support/hash.hpp"
#include "core/tensor/tensor_state.hpp"

namespace ranksim::harness {
namespace {

using namespace detail;

static_assert(std::ranges::all_of(event_types, [](const EventType& type) {
  return std::ranges::count(event_types, type.tag, &EventType::tag) == 1;
}));

/// Takes an event's fields, and knows what of each type counts.
class Hasher {
 public:
  explicit Hasher(Digest& digest) : digest_(&digest) {}

  [[gnu::always_inline]] const Hasher& hashed(const auto&... fields) const {
    // A field may have fields of its own.
    static_assert(2 * sizeof...(fields) <= Digest::unsettled_words_max);
    (add(fields), ...);
    digest_->settle();
    return *this;
  }
  [[gnu::always_inline]] const Hasher& derived(const auto& value) const { return hashed(value); }
  void unhashed(const auto&...) const {}

 private:
  template <class Number>
    requires std::is_integral_v<Number> || std::is_enum_v<Number>
  [[gnu::always_inline]] void add(Number number) const {
    digest_->add_word(static_cast<std::uint64_t>(number));
  }
  [[gnu::always_inline]] void add(Duration duration) const { add(duration.count()); }
  void add(Extent extent) const { add(extent.end - extent.begin); }
  void add(std::string_view text) const { add(hash_text(text)); }
  void add(const std::string* text) const {
    if (text != nullptr) add(std::string_view(*text));
  }
  void add(const StreamWork* work) const { hashed(work->place.stream, work->duration); }
  void add(const Fault* fault) const { add(fault->kind()); }
  void add(const GroupLayout* layout) const { hashed(layout->id, layout->rank, layout->size()); }
  void add(const Failure* failure) const {
    hashed(failure != nullptr, failure != nullptr ? failure->kind : ErrorKind{});
  }
  void add(const TensorValues& values) const {
    hashed(values.dtype, hash_bytes(std::as_bytes(values.shape)), hash_bytes(values.bytes));
  }
  void add(const SamplePartition* partition) const {
    const auto& [size, replicas, options, epoch] = *partition;
    hashed(size, replicas, options.shuffle, options.seed, options.drop_last, options.pad,
           options.contiguous, epoch);
  }
  void add(const Call* call) const {
    hashed(call->kind, call->dtype, call->op.kind, std::bit_cast<std::uint64_t>(call->op.factor),
           call->peer, call->color.value_or(-1), call->key);
    for (const Buffer& buffer : call->inputs) hashed(buffer.count);
    for (const Buffer& buffer : call->outputs) hashed(buffer.count);
  }
  void add(InputsOf inputs) const {
    const Call& call = *inputs.call;
    const auto may_vary = [](const Tensor& tensor) { return Access::state(tensor)->may_vary; };
    digest_->largest_input.reset();
    if (call.has_stand_ins || std::ranges::any_of(call.read, may_vary)) return;
    constexpr std::int64_t slab_bytes = 32 << 10;
    const std::int64_t width = size_of(call.dtype);
    LargestMagnitude largest(call.dtype);
    for (Buffer rest : call.sources()) {
      do {
        const Buffer slab{rest.data,
                          rest.count * width <= slab_bytes ? rest.count : slab_bytes / width};
        hashed(hash_bytes({slab.data, static_cast<std::size_t>(slab.count * width)}));
        largest.add(slab);
        rest = {offset_by(rest.data, slab.count * width), rest.count - slab.count};
      } while (rest.count > 0);
    }
    digest_->largest_input = largest.value();
  }

  Digest* digest_;
};

}  // namespace

template <class Kind>
void Digest::add(int rank, Duration time, const Kind& detail) {
  const Hasher hasher(*this);
  hasher.hashed(Kind::type.tag, rank, time);
  if constexpr (!std::is_empty_v<Kind>) Kind(detail).fields(hasher);
}

template void Digest::add(int, Duration, const CallIssued&);
template void Digest::add(int, Duration, const CallStarted&);
template void Digest::add(int, Duration, const DataTaken&);
template void Digest::add(int, Duration, const WaitBegan&);
template void Digest::add(int, Duration, const DataDelivered&);
template void Digest::add(int, Duration, const CallFinished&);
template void Digest::add(int, Duration, const WaitEnded&);
template void Digest::add(int, Duration, const CallAwaited&);
template void Digest::add(int, Duration, const PacketArrived&);
template void Digest::add(int, Duration, const TensorAccessed&);

void Digest::add(const Event& event) {
  std::visit([&](const auto& detail) { add(event.rank, event.time, detail); }, event.detail);
}

[[gnu::noinline]] void Digest::flush(std::uint32_t count) {
  RANKSIM_ASSERT(count <= used_ && used_ <= words_.size());
  hash_ = hash_bytes(std::as_bytes(std::span(words_).first(count)), hash_);
  used_ -= count;
  std::copy_n(words_.begin() + count, used_, words_.begin());
}

std::uint64_t Digest::so_far() {
  flush(used_);
  return hash_;
}

std::string Digest::finish() { return fmt::format("{:016x}", so_far()); }

}  // namespace ranksim::harness
