#pragma once

#include <array>
#include <cstddef>
#include <memory>
#include <vector>

namespace ranksim::detail {

/// Serves this thread's blocks for as long as it lives. A run makes and frees millions, in bursts
/// that overflow malloc's own cache, and make it give pages back that it soon needs again. Outside
/// a pool, and under AddressSanitizer, they come from operator new.
///
/// A block must be freed in the pool that it came from, so nothing that can outlive a run uses one.
class Pool {
 public:
  Pool();
  Pool(const Pool&) = delete;
  Pool& operator=(const Pool&) = delete;
  ~Pool();

  [[gnu::always_inline]] static void* allocate(std::size_t size) {
    Pool* const pool = current;
    if (pool == nullptr) return ::operator new(size);
    if (size > small_size_max) return pool->allocate_large(size);
    FreeBlock*& first = pool->free_[class_of(size)];
    if (first == nullptr) return pool->carve(class_of(size) * granule);
    FreeBlock* const block = first;
    first = block->next;
    return block;
  }

  [[gnu::always_inline]] static void free(void* block, std::size_t size) {
    Pool* const pool = current;
    if (pool == nullptr) {
      ::operator delete(block);
    } else if (size > small_size_max) {
      pool->free_large(block, size);
    } else {
      FreeBlock*& first = pool->free_[class_of(size)];
      first = new (block) FreeBlock{first};
    }
  }

 private:
  struct FreeBlock {
    FreeBlock* next;
  };

  static constexpr std::size_t granule = 32;
  static constexpr std::size_t small_size_max = 4096;

  static std::size_t class_of(std::size_t size) {
    return size == 0 ? 1 : (size + granule - 1) / granule;
  }
  void* carve(std::size_t size);
  void* allocate_large(std::size_t size);
  void free_large(void* block, std::size_t size);

  [[gnu::tls_model("initial-exec")]] static inline thread_local Pool* current = nullptr;

  std::array<FreeBlock*, (small_size_max / granule) + 1> free_{};
  std::vector<void*> chunks_;
  std::byte* unused_ = nullptr;
  std::size_t unused_size_ = 0;
  /// Eight classes for each doubling of the size, up to 4 MiB.
  std::array<FreeBlock*, 80> large_free_{};
  std::size_t large_bytes_kept_ = 0;
};

/// A base for classes whose objects come from the pool.
struct Pooled {
  // NOLINTNEXTLINE(misc-new-delete-overloads): only the sized delete can find the block's list
  [[gnu::always_inline]] static void* operator new(std::size_t size) {
    return Pool::allocate(size);
  }
  [[gnu::always_inline]] static void operator delete(void* block, std::size_t size) {
    Pool::free(block, size);
  }
};

template <class T>
struct PoolAllocator {
  using value_type = T;

  PoolAllocator() = default;
  template <class Other>
  PoolAllocator(const PoolAllocator<Other>&) {}
  friend bool operator==(PoolAllocator, PoolAllocator) { return true; }

  // NOLINTBEGIN(bugprone-sizeof-expression): T may well be a pointer
  T* allocate(std::size_t count) { return static_cast<T*>(Pool::allocate(count * sizeof(T))); }
  void deallocate(T* block, std::size_t count) { Pool::free(block, count * sizeof(T)); }
  // NOLINTEND(bugprone-sizeof-expression)
};

namespace pooled {
template <class T>
using Vector = std::vector<T, PoolAllocator<T>>;
}

}  // namespace ranksim::detail
