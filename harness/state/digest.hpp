#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>

#include "core/model/event.hpp"

namespace ranksim::harness {

/// A hash of every event of a run, and of the values that its calls are given. Sites, message text
/// and addresses stay out of it, so it is the same for one program and seed in any build, and
/// survives an edit that only moves lines.
class Digest {
 public:
  void add(const detail::Event& event);
  /// Quicker, for the kinds of event that each call has.
  template <class Kind>
  void add(int rank, Duration time, const Kind& detail);

  /// As `Moment::largest_input`, if the last DataTaken's values were hashed. Both read them in one
  /// pass.
  std::optional<double> largest_input;
  /// Asking changes what later answers are, so two digests agree only if asked at the same events.
  std::uint64_t so_far();
  /// 16 hex digits.
  std::string finish();

  static constexpr std::uint32_t unsettled_words_max = 32;

  /// `settle` must follow within `unsettled_words_max` words.
  [[gnu::always_inline]] void add_word(std::uint64_t word) { words_[used_++] = word; }
  [[gnu::always_inline]] void settle() {
    if (used_ > block_words) flush(block_words);
  }

 private:
  static constexpr std::uint32_t block_words = 512;

  void flush(std::uint32_t count);

  std::array<std::uint64_t, block_words + unsettled_words_max> words_{};
  /// Of another type than the words, so that storing one does not make the compiler reload it.
  std::uint32_t used_ = 0;
  std::uint64_t hash_ = 0;
};

}  // namespace ranksim::harness
