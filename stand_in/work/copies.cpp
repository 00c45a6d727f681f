#include "stand_in/work/copies.hpp"

#include <cstring>

#include "core/streams/stream_state.hpp"
#include "stand_in/machine/errors.hpp"
#include "stand_in/work/capture.hpp"

namespace ranksim::stand_in {
namespace {

/// One side of a copy or a fill. Its span has no allocation if it is the host's own memory.
struct Side {
  Side(Thread& thread, std::string_view role, Rows given, Word row_bytes, Word row_count)
      : rows(given), width(row_bytes), height(row_count) {
    if (height == 1) rows.pitch = width;
    if (rows.pitch < width)
      return_error(cuda_error::invalid_pitch, "expected a pitch of at least the width, {}, got {}",
                   width, rows.pitch);
    if (rows.address == 0) bad_argument("expected a pointer as {}, got null", role);
    Word bytes = 0;
    if (__builtin_mul_overflow(rows.pitch, height - 1, &bytes) ||
        __builtin_add_overflow(bytes, width, &bytes))
      bytes = UINT64_MAX;
    auto& memory = thread.process->part<Memory>();
    const Allocation* const allocation = memory.find(rows.address);
    // Only a part of the host's memory may be registered.
    const bool fits =
        allocation != nullptr && bytes <= allocation->address + allocation->bytes - rows.address;
    if (is_for_gpus(rows.address) || fits) span = memory.span(thread, role, rows.address, bytes);
  }

  bool is_pageable() const { return span.in == nullptr; }
  bool is_in_process() const {
    return is_pageable() || span.in->kind == Allocation::Kind::registered;
  }
  bool is_on_gpu() const {
    return !is_pageable() && (span.in->kind == Allocation::Kind::device ||
                              span.in->kind == Allocation::Kind::managed);
  }
  bool is_device() const { return !is_pageable() && span.in->kind == Allocation::Kind::device; }
  bool has_gaps() const { return rows.pitch != width; }

  void add_use(std::vector<Use>& uses, bool is_write) const {
    if (is_pageable()) return;
    detail::Footprint bytes{span.extent()};
    if (has_gaps()) {
      bytes.run = static_cast<std::int64_t>(width);
      bytes.strides.push_back(
          {static_cast<std::int64_t>(height), static_cast<std::int64_t>(rows.pitch)});
    }
    uses.push_back({span.in, {bytes, is_write, span.in->name}});
  }

  [[noreturn]] void fail(std::string_view role) const {
    throw bad_access(
        fmt::format("{} of the copy is no host memory of {} bytes", role, width * height));
  }

  /// All rows, with no gaps between them.
  std::vector<std::byte> fetch(const Process& process) const {
    std::vector<std::byte> bytes;
    // A size that is nonsense must not be allocated.
    if (std::byte last{};
        !process.read(rows.address + (rows.pitch * (height - 1)) + width - 1, {&last, 1}))
      fail("the source");
    bytes.resize(width * height);
    for (Word row = 0; row < height; ++row) {
      if (!process.read(rows.address + (row * rows.pitch),
                        std::span(bytes).subspan(row * width, width)))
        fail("the source");
    }
    return bytes;
  }

  void put(const Process& process, const std::byte* source, Word pitch) const {
    for (Word row = 0; row < height; ++row) {
      if (!is_in_process()) {
        std::memmove(span.data.get() + (row * rows.pitch), source + (row * pitch), width);
      } else if (!process.write(rows.address + (row * rows.pitch),
                                {source + (row * pitch), width})) {
        fail("the destination");
      }
    }
  }

  Rows rows;
  Word width;
  Word height;
  Span span;
};

void require_direction(Copy::Direction direction, const Side& to, const Side& from) {
  using enum Copy::Direction;
  if (direction < host_to_host || direction > inferred)
    return_error(cuda_error::invalid_direction, "expected a cudaMemcpyKind, got {}",
                 static_cast<int>(direction));
  if (to.is_pageable() && (direction == host_to_device || direction == device_to_device))
    bad_argument("the kind says that the destination is on a GPU, but it is the host's own memory");
  if (from.is_pageable() && (direction == device_to_host || direction == device_to_device))
    bad_argument("the kind says that the source is on a GPU, but it is the host's own memory");
}

Operation operation_for(Thread& thread, const Side& to, const Side& from, const CudaStream& stream,
                        bool is_async) {
  Operation operation{thread.function, thread.site,
                      detail::time_to_write(static_cast<std::int64_t>(to.width * to.height))};
  for (const Side* const side : {&to, &from}) {
    if (!side->is_pageable()) operation.reach.push_back(side->span);
  }
  if (from.is_device() && from.span.in->gpu == stream.gpu) {
    // What goes to pinned memory in the background, the host may never look at.
    if (to.is_pageable() || (!to.is_on_gpu() && !is_async)) {
      operation.flows.push_back(
          {detail::DataFlow::Kind::copied_to_host, from.span.extent(), {}, from.has_gaps()});
    } else if (to.is_device() && to.span.in->gpu == stream.gpu && !to.has_gaps() &&
               !from.has_gaps()) {
      operation.flows.push_back(
          {detail::DataFlow::Kind::by_element, from.span.extent(), to.span.extent()});
    }
  }
  // CUDA stages the host's own memory before the call returns. A graph reads it at each launch.
  std::shared_ptr<const std::vector<std::byte>> staged;
  if (from.is_pageable() && !stream.capture)
    staged = std::make_shared<const std::vector<std::byte>>(from.fetch(*thread.process));
  operation.body = [to, from, staged, process = thread.process](int) {
    if (!from.is_in_process()) {
      to.put(*process, from.span.data.get(), from.rows.pitch);
    } else {
      to.put(*process, staged ? staged->data() : from.fetch(*process).data(), from.width);
    }
    std::vector<Use> uses;
    from.add_use(uses, false);
    to.add_use(uses, true);
    return uses;
  };
  return operation;
}

Task await_stream(Thread& thread, CudaStream& stream) {
  auto& streams = thread.process->part<StreamSet>();
  return streams.synchronize(thread, streams.record(stream), "in " + thread.function);
}

}  // namespace

Task copy(Thread& thread, Copy terms, Word stream, bool is_async) {
  const StreamPointer on = thread.process->part<StreamSet>().find(thread, stream);
  if (terms.width == 0 || terms.height == 0) co_return 0;
  const Side to(thread, "the destination", terms.to, terms.width, terms.height);
  const Side from(thread, "the source", terms.from, terms.width, terms.height);
  require_direction(terms.direction, to, from);
  if (!is_async) require_not_captured(thread, *on);
  const bool is_staged = from.is_pageable() && to.is_on_gpu();
  const bool is_of_host = !to.is_on_gpu() && !from.is_on_gpu();
  if (!on->capture && from.is_pageable() && (!is_async || is_of_host))
    co_await await_stream(thread, *on);
  Operation operation = operation_for(thread, to, from, *on, is_async);
  co_await submit(thread, on, std::move(operation));
  const bool is_between_gpus = to.is_device() && from.is_device();
  const bool waits = is_async ? to.is_pageable() || is_of_host
                              : !is_between_gpus && !(is_staged && to.is_device());
  if (waits && !on->capture) co_await await_stream(thread, *on);
  co_return 0;
}

Task fill(Thread& thread, Rows rows, Word width, Word height, int value, Word stream,
          bool is_async) {
  const StreamPointer on = thread.process->part<StreamSet>().find(thread, stream);
  if (width == 0 || height == 0) co_return 0;
  const Side to(thread, "the buffer", rows, width, height);
  if (to.is_pageable()) bad_argument("expected memory that a GPU can use, got the host's own");
  Operation operation{thread.function,
                      thread.site,
                      detail::time_to_write(static_cast<std::int64_t>(width * height)),
                      {to.span}};
  operation.body = [to, value, process = thread.process](int) {
    if (to.is_in_process()) {
      to.put(*process, std::vector(to.width, static_cast<std::byte>(value)).data(), 0);
    } else {
      for (Word row = 0; row < to.height; ++row)
        std::memset(to.span.data.get() + (row * to.rows.pitch), value, to.width);
    }
    std::vector<Use> uses;
    to.add_use(uses, true);
    return uses;
  };
  co_await submit(thread, on, std::move(operation));
  if (!is_async && !to.is_device()) co_await await_stream(thread, *on);
  co_return 0;
}

}  // namespace ranksim::stand_in
