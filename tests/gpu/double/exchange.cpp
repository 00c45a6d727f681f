#include "tests/gpu/double/exchange.hpp"

#include <algorithm>
#include <numeric>
#include <ranksim/environment.hpp>
#include <utility>

#include "core/numerics/reduction.hpp"
#include "core/store/protocol.hpp"
#include "tests/gpu/double/machine.hpp"

namespace gpu_double {
namespace {

using namespace ranksim;
namespace bytes = detail::store;

struct Contribution {
  double factor;
  std::vector<std::byte> values;
};

Wire::Lane lane_of(const Request& request) {
  return is_point_to_point(request.kind) ? Wire::Lane::transfer : Wire::Lane::collective;
}

std::string terms_of(const Request& request) {
  std::string terms;
  bytes::put(terms, request.count);
  bytes::put(terms, request.dtype);
  if (is_point_to_point(request.kind)) return terms;
  bytes::put(terms, request.kind);
  bytes::put(terms, request.op.kind);
  bytes::put(terms, request.peer);
  return terms;
}

bool is_pinned() {
  const auto is = [](const char* name, const char* value) { return env_string(name) == value; };
  return is("NCCL_ALGO", "Ring") && is("NCCL_PROTO", "Simple") && is("NCCL_MIN_NCHANNELS", "1") &&
         is("NCCL_MAX_NCHANNELS", "1") && is("NCCL_NVLS_ENABLE", "0");
}

/// Folds some elements of all inputs along a ring that ends at `last`, and runs in `direction`.
void fold(const Request& request, const std::vector<Contribution>& all, std::size_t first,
          std::size_t count, int last, int direction, std::byte* out) {
  const auto size = static_cast<int>(all.size());
  const auto elements = static_cast<std::int64_t>(count);
  for (int hop = 1; hop <= size; ++hop) {
    const Contribution& own =
        all[static_cast<std::size_t>((last + (direction * hop) + size) % size)];
    const detail::Reduction reduction(request.dtype, {request.op.kind, own.factor}, size,
                                      Numerics::nccl);
    const std::byte* const input =
        own.values.data() + (first * static_cast<std::size_t>(size_of(request.dtype)));
    hop == 1 ? reduction.begin(out, input, elements) : reduction.fold(out, input, out, elements);
    if (hop == size) reduction.finish(out, elements);
  }
}

/// Without the pinned profile, the order is one that the emulator never has.
void all_reduce(const Request& request, const std::vector<Contribution>& all, std::byte* out) {
  if (!is_pinned()) {
    fold(request, all, 0, request.count, 1 % static_cast<int>(all.size()), -1, out);
    return;
  }
  const auto width = static_cast<std::size_t>(size_of(request.dtype));
  const std::size_t grain = 16 / width;
  for (std::size_t first = 0; first < request.count;) {
    const std::size_t share = (request.count - first + all.size() - 1) / all.size();
    const std::size_t chunk =
        std::min((share + grain - 1) / grain * grain, (std::size_t{2} << 20U) / width);
    for (int owner = 0; owner < std::ssize(all) && first < request.count; ++owner) {
      const std::size_t count = std::min(chunk, request.count - first);
      fold(request, all, first, count, owner, 1, out + (first * width));
      first += count;
    }
  }
}

}  // namespace

std::vector<int> Exchange::sources_of(const Request& request) const {
  if (request.kind == CallKind::send) return {};
  if (request.kind == CallKind::recv) return {request.peer};
  std::vector<int> all(static_cast<std::size_t>(size_));
  std::iota(all.begin(), all.end(), 0);
  return all;
}

std::size_t Exchange::output_bytes(const Request& request) const {
  if (request.kind == CallKind::send || (request.kind == CallKind::reduce && request.peer != rank_))
    return 0;
  return request.bytes() *
         (request.kind == CallKind::all_gather ? static_cast<std::size_t>(size_) : 1);
}

void Exchange::send(const Request& request, Wire& wire) const {
  if (request.kind == CallKind::recv) return;
  std::size_t size = request.bytes();
  if (request.kind == CallKind::reduce_scatter) size *= static_cast<std::size_t>(size_);
  if (request.kind == CallKind::broadcast && request.peer != rank_) size = 0;
  std::string message;
  bytes::put_string(message, terms_of(request));
  bytes::put(message, request.op.factor);
  if (size > 0)
    message.append(reinterpret_cast<const char*>(host_memory(request.input, size)), size);
  for (const int peer :
       request.kind == CallKind::send ? std::vector{request.peer} : sources_of(request))
    wire.send(peer, lane_of(request), message);
}

bool Exchange::deliver(const Request& request, Wire& wire) const {
  std::vector<Contribution> all;
  for (const int source : sources_of(request)) {
    const std::string message = wire.take(source, lane_of(request));
    std::string_view rest = message;
    if (bytes::take_string(rest) != terms_of(request)) return false;
    const double factor = bytes::take<double>(rest).value_or(0);
    const std::span values = std::as_bytes(std::span(rest));
    all.push_back({factor, {values.begin(), values.end()}});
  }
  std::byte* out = host_memory(request.output, output_bytes(request));
  if (out == nullptr) return true;
  if (request.kind == CallKind::all_reduce) {
    all_reduce(request, all, out);
  } else if (type_of(request.kind).reduces) {
    const bool scatters = request.kind == CallKind::reduce_scatter;
    fold(request, all, scatters ? request.count * static_cast<std::size_t>(rank_) : 0,
         request.count, rank_, 1, out);
  } else {
    for (const Contribution& each : all) out = std::ranges::copy(each.values, out).out;
  }
  return true;
}

Exchange::Progress Exchange::advance(Wire& wire) {
  if (!std::exchange(has_sent_, true)) {
    for (const Request& request : requests_) send(request, wire);
  }
  wire.pump();
  for (; delivered_ < requests_.size() && !hangs_; ++delivered_) {
    const Request& request = requests_[delivered_];
    Progress progress = Progress::done;
    for (const int source : sources_of(request)) {
      if (wire.has(source, lane_of(request))) continue;
      if (wire.has_lost(source)) return Progress::peer_is_gone;
      progress = Progress::waiting;
    }
    if (progress == Progress::waiting) return progress;
    hangs_ = !deliver(request, wire);
  }
  for (int peer = 0; peer < size_; ++peer) {
    if (!wire.has_sent_all_to(peer))
      return wire.has_lost(peer) ? Progress::peer_is_gone : Progress::waiting;
  }
  return hangs_ ? Progress::waiting : Progress::done;
}

void Exchange::spoil_outputs() const {
  for (const Request& request : requests_) {
    const bool is_source = request.kind == CallKind::broadcast && request.peer == rank_;
    const std::size_t size = is_source ? 0 : output_bytes(request);
    std::fill_n(host_memory(request.output, size), size, std::byte{0x7B});
  }
}

}  // namespace gpu_double
