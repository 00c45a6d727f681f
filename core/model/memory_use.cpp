#include "core/model/memory_use.hpp"

#include <algorithm>

#include "core/support/assert.hpp"

namespace ranksim::detail {
namespace {

/// Whether `run` bytes, repeated by `strides` from offset 0 on, have any of `begin` to `end`.
// NOLINTNEXTLINE(misc-no-recursion): once for each stride
bool touches(std::int64_t run, std::span<const Footprint::Stride> strides, std::int64_t begin,
             std::int64_t end) {
  if (strides.empty()) return begin < run && end > 0;
  const auto [count, pitch] = strides.back();
  RANKSIM_ASSERT(count > 0 && pitch > 0);
  const auto inner = strides.first(strides.size() - 1);
  std::int64_t length = run;
  for (const Footprint::Stride& stride : inner) length += (stride.count - 1) * stride.pitch;
  for (std::int64_t index = std::max<std::int64_t>((begin - length) / pitch, 0);
       index < count && index * pitch < end; ++index) {
    if (touches(run, inner, begin - (index * pitch), end - (index * pitch))) return true;
  }
  return false;
}

}  // namespace

std::int64_t Footprint::run_count() const {
  std::int64_t count = 1;
  for (const Stride& stride : strides) count *= stride.count;
  return count;
}

Extent Footprint::run_at(std::int64_t index) const {
  if (!has_gaps()) return extent;
  std::uintptr_t begin = extent.begin;
  for (const Stride& stride : strides) {
    begin += static_cast<std::uintptr_t>(index % stride.count * stride.pitch);
    index /= stride.count;
  }
  return {extent.space, begin, begin + static_cast<std::uintptr_t>(run)};
}

bool Footprint::overlaps(const Footprint& other) const {
  if (!extent.overlaps(other.extent)) return false;
  if (!has_gaps() && !other.has_gaps()) return true;
  const bool is_simpler = !has_gaps() || (other.has_gaps() && run_count() <= other.run_count());
  const Footprint& few = is_simpler ? *this : other;
  const Footprint& many = is_simpler ? other : *this;
  const auto offset = [&](std::uintptr_t at) {
    return static_cast<std::int64_t>(at - many.extent.begin);
  };
  for (std::int64_t index = 0, count = few.run_count(); index < count; ++index) {
    const Extent bytes = few.run_at(index);
    if (touches(many.run, many.strides, offset(bytes.begin), offset(bytes.end))) return true;
  }
  return false;
}

}  // namespace ranksim::detail
