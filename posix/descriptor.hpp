#pragma once

#include <cstdint>
#include <string_view>
#include <utility>

namespace ranksim::posix {

/// Owns a file descriptor, or none.
class Descriptor {
 public:
  Descriptor() = default;
  explicit Descriptor(int number) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Descriptor& operator=(Descriptor other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Descriptor();

  int get() const { return number_; }
  explicit operator bool() const { return number_ >= 0; }

 private:
  int number_ = -1;
};

/// Passes on a system call's result, unless it is -1: then it throws a BackendError with errno.
int checked(int result, std::string_view doing);

/// The end to read from, which does not block, and the end to write to.
std::pair<Descriptor, Descriptor> make_pipe(std::string_view doing);

/// False if the descriptor fails first, for the reason in errno.
bool write_all(int descriptor, std::string_view bytes);

/// Raises this process's limit on descriptors, which its children inherit, as far towards `count`
/// as it may. It never lowers it.
void allow_descriptors(std::uint64_t count = UINT64_MAX);

/// Writes out what std::cout and C's streams have buffered.
void flush_streams();

}  // namespace ranksim::posix
