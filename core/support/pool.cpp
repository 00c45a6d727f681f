#include "core/support/pool.hpp"

#include <algorithm>
#include <utility>

#include "core/support/assert.hpp"
#include "core/support/huge_pages.hpp"
#include "core/support/sanitizers.hpp"

namespace ranksim::detail {

Pool::Pool() {
  RANKSIM_ASSERT(current == nullptr);
  if (!sanitizers::is_watching()) current = this;
}

Pool::~Pool() {
  current = nullptr;
  for (void* const chunk : chunks_) ::operator delete(chunk);
}

void* Pool::carve(std::size_t size) {
  if (size > unused_size_) {
    // Each is an eighth larger than the last, so that little is ever left over.
    std::size_t chunk_size = 8 * size_max;
    for (std::size_t made = 0; made < chunks_.size(); ++made) chunk_size += chunk_size / 8;
    void*& chunk = chunks_.emplace_back();
    chunk = ::operator new(chunk_size);
    prefer_huge_pages(chunk, chunk_size);
    unused_ = static_cast<std::byte*>(chunk);
    unused_size_ = chunk_size;
  }
  unused_size_ -= size;
  return std::exchange(unused_, unused_ + size);
}

}  // namespace ranksim::detail
