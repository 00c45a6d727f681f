#pragma once

#include <sys/mman.h>

#include <memory>
#include <new>
#include <span>

namespace ranksim::posix {

/// Objects that a process shares with the children that it forks afterwards. They outlive a child
/// that is killed, and are never destroyed.
template <class T>
class SharedArray {
 public:
  explicit SharedArray(std::size_t count) {
    if (count == 0) return;
    void* const memory =
        mmap(nullptr, count * sizeof(T), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) throw std::bad_alloc();
    items_ = {static_cast<T*>(memory), count};
    std::uninitialized_default_construct(items_.begin(), items_.end());
  }
  SharedArray(const SharedArray&) = delete;
  SharedArray& operator=(const SharedArray&) = delete;
  ~SharedArray() {
    if (!items_.empty()) munmap(items_.data(), items_.size_bytes());
  }

  T& operator[](std::size_t index) const { return items_[index]; }

 private:
  std::span<T> items_;
};

}  // namespace ranksim::posix
