#pragma once

#include <array>
#include <cstdint>
#include <string>

#include "core/model/event.hpp"

namespace ranksim::harness {

/// A hash of every event of a run, and of the values that its calls are given. Sites, message text
/// and addresses stay out of it, so it is the same for one program and seed in any build, and
/// survives an edit that only moves lines.
class Digest {
 public:
  void add(const detail::Event& event);
  /// Asking changes what later answers are, so two digests agree only if asked at the same events.
  std::uint64_t so_far();
  /// 16 hex digits.
  std::string finish();

  [[gnu::always_inline]] void add_word(std::uint64_t word) {
    if (used_ == words_.size()) flush();
    words_[used_++] = word;
  }

 private:
  void flush();

  std::array<std::uint64_t, 512> words_{};
  /// Of another type than the words, so that storing one does not make the compiler reload it.
  std::uint32_t used_ = 0;
  std::uint64_t hash_ = 0;
};

}  // namespace ranksim::harness
