#include "core/support/pool.hpp"

#include <algorithm>
#include <new>
#include <utility>

#include "core/support/assert.hpp"
#include "core/support/huge_pages.hpp"
#include "core/support/sanitizers.hpp"

namespace ranksim::detail {

namespace {

/// Small at first, for the many runs that are.
std::size_t size_of_chunk(std::size_t index) {
  constexpr std::size_t doublings_max = 8;
  return (std::size_t{32} << 10U) << std::min(index, doublings_max);
}

std::align_val_t alignment_of_chunk(std::size_t index) {
  return std::align_val_t{size_of_chunk(index) < huge_page_size ? 64 : huge_page_size};
}

}  // namespace

Pool::Pool() {
  RANKSIM_ASSERT(current == nullptr);
  if (!sanitizers::is_watching()) current = this;
}

Pool::~Pool() {
  current = nullptr;
  for (std::size_t index = 0; index < chunks_.size(); ++index)
    ::operator delete(chunks_[index], alignment_of_chunk(index));
}

void* Pool::carve(std::size_t size) {
  if (size > unused_size_) {
    const std::size_t index = chunks_.size();
    const std::size_t chunk_size = size_of_chunk(index);
    void* const chunk = chunks_.emplace_back(::operator new(chunk_size, alignment_of_chunk(index)));
    prefer_huge_pages(chunk, chunk_size);
    unused_ = static_cast<std::byte*>(chunk);
    unused_size_ = chunk_size;
  }
  unused_size_ -= size;
  return std::exchange(unused_, unused_ + size);
}

}  // namespace ranksim::detail
