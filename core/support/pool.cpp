#include "core/support/pool.hpp"

#include <bit>
#include <utility>

#include "core/support/assert.hpp"
#include "core/support/huge_pages.hpp"
#include "core/support/sanitizers.hpp"

namespace ranksim::detail {
namespace {

/// Beyond this, freed large blocks go back to malloc, which can use them for other sizes.
constexpr std::size_t large_bytes_kept_max = std::size_t{64} << 20U;

struct LargeClass {
  std::size_t index;
  std::size_t size;
};

LargeClass large_class_of(std::size_t size) {
  constexpr std::size_t first_shift = 9;
  const auto shift = static_cast<std::size_t>(std::bit_width(size - 1)) - 4;
  const std::size_t eighths = (size - 1) >> shift;  // From 8 to 15.
  return {((shift - first_shift) * 8) + eighths - 8, (eighths + 1) << shift};
}

}  // namespace

Pool::Pool() {
  RANKSIM_ASSERT(current == nullptr);
  if (!sanitizers::is_watching()) current = this;
}

Pool::~Pool() {
  current = nullptr;
  for (void* const chunk : chunks_) ::operator delete(chunk);
  for (FreeBlock* block : large_free_) {
    while (block != nullptr) ::operator delete(std::exchange(block, block->next));
  }
}

void* Pool::allocate_large(std::size_t size) {
  if (const LargeClass large = large_class_of(size); large.index < large_free_.size()) {
    if (FreeBlock*& first = large_free_[large.index]; first != nullptr) {
      large_bytes_kept_ -= large.size;
      return std::exchange(first, first->next);
    }
    size = large.size;
  }
  void* const block = ::operator new(size);
  prefer_huge_pages(block, size);
  return block;
}

void Pool::free_large(void* block, std::size_t size) {
  const LargeClass large = large_class_of(size);
  if (large.index >= large_free_.size() || large_bytes_kept_ + large.size > large_bytes_kept_max) {
    ::operator delete(block);
    return;
  }
  large_bytes_kept_ += large.size;
  large_free_[large.index] = new (block) FreeBlock{large_free_[large.index]};
}

void* Pool::carve(std::size_t size) {
  if (size > unused_size_) {
    // Each is an eighth larger than the last, so that little is ever left over.
    std::size_t chunk_size = 8 * small_size_max;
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
