#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <optional>
#include <utility>

#include "core/support/assert.hpp"
#include "core/support/deadline.hpp"
#include "core/support/pool.hpp"

namespace ranksim::emulator {

/// A clock, and the timers that are ahead of it. Adding and removing one take constant time, which
/// matters since nearly every timeout is cancelled, and a large world has a million timers.
///
/// A time is read as digits of six bits. A timer lies on the *level* of the first digit in which
/// its time differs from the clock's, in the *slot* for that digit. So the first slot in use holds
/// the next timer, and when the clock enters a slot, that slot's other timers drop to lower levels.
class TimerWheel {
 public:
  /// It must be removed before it is destroyed.
  class Timer {
    friend class TimerWheel;

    std::uint32_t slot_ = 0;
    std::uint32_t index_ = 0;
  };

  struct Entry {
    Duration time;
    Timer* timer;
  };

  const Duration& now() const { return now_; }
  std::size_t size() const { return size_; }
  /// With `never` and no timer, if there is none.
  const Entry& next() {
    place_newest();
    return next_ ? *next_ : next_.emplace(find_next());
  }
  /// The next timer, unless that would take a long search, which the next `add` may make useless.
  const Timer* peek() {
    constexpr std::size_t search_max = 32;
    place_newest();
    return size_ > 0 && slots_[first_slot()].entries.size() <= search_max ? next().timer : nullptr;
  }

  /// `time` is after now, and before `never`.
  void add(Timer& timer, Duration time);
  void remove(Timer& timer);

  /// Moves the clock to the next timer, of which there must be one. Takes out all that are then
  /// due, and calls `on_due(timer)` in the order in which they were added. That must not add any.
  template <class OnDue>
  void advance(OnDue on_due) {
    const Duration time = next().time;
    RANKSIM_ASSERT(size_ > 0 && time > now_);
    now_ = time;
    next_.reset();
    const std::uint32_t first = first_slot();
    for (const Entry& entry : slots_[first].entries) {
      if (entry.timer == nullptr) continue;
      if (entry.time == now_) {
        --size_;
        on_due(*entry.timer);
      } else {
        place(entry);
      }
    }
    clear(first);
  }

 private:
  static constexpr std::uint32_t digit_bits = 6;
  static constexpr std::uint32_t slots_per_level = 1U << digit_bits;
  static constexpr std::uint32_t level_count = 11;

  using Entries = detail::pooled::Vector<Entry>;

  struct Slot {
    /// In the order of adding. A removed one leaves a gap, without a timer.
    Entries entries;
    std::size_t gaps = 0;
  };

  std::uint32_t first_slot() const {
    const auto level = static_cast<std::uint32_t>(std::countr_zero(levels_in_use_));
    return (level * slots_per_level) +
           static_cast<std::uint32_t>(std::countr_zero(slots_in_use_[level]));
  }
  Entry find_next() const;
  void place(const Entry& entry);
  void place_newest();
  void clear(std::uint32_t slot);
  static void close_gaps(Slot& slot);

  Duration now_{};
  std::size_t size_ = 0;
  /// It has no slot until the wheel is next used, since it is often the first to be removed.
  Entry newest_{};
  /// Of those that have a slot.
  std::optional<Entry> next_;
  std::uint32_t levels_in_use_ = 0;
  std::array<std::uint64_t, level_count> slots_in_use_{};
  std::array<Slot, std::size_t{level_count} * slots_per_level> slots_;
  /// The room of emptied slots, unless small. If each kept its own, memory would grow with time.
  detail::pooled::Vector<Entries> spare_room_;
};

inline void TimerWheel::place(const Entry& entry) {
  const auto time = static_cast<std::uint64_t>(entry.time.count());
  const std::uint64_t difference = time ^ static_cast<std::uint64_t>(now_.count());
  RANKSIM_ASSERT(entry.time > now_);
  const auto level = static_cast<std::uint32_t>(63 - std::countl_zero(difference)) / digit_bits;
  const auto digit = static_cast<std::uint32_t>(time >> (level * digit_bits)) % slots_per_level;
  const std::uint32_t slot = (level * slots_per_level) + digit;
  auto& entries = slots_[slot].entries;
  if (entries.capacity() == 0 && !spare_room_.empty()) {
    entries.swap(spare_room_.back());
    spare_room_.pop_back();
  }
  entries.push_back(entry);
  entry.timer->slot_ = slot;
  entry.timer->index_ = static_cast<std::uint32_t>(entries.size() - 1);
  levels_in_use_ |= 1U << level;
  slots_in_use_[level] |= std::uint64_t{1} << digit;
}

inline void TimerWheel::place_newest() {
  if (newest_.timer == nullptr) return;
  place(newest_);
  if (next_ && newest_.time < next_->time) next_ = newest_;
  newest_.timer = nullptr;
}

inline void TimerWheel::add(Timer& timer, Duration time) {
  RANKSIM_ASSERT(time > now_ && time != detail::never);
  place_newest();
  newest_ = {time, &timer};
  ++size_;
}

inline void TimerWheel::clear(std::uint32_t slot) {
  // A crowd's room would go to a lone timer, and the next crowd would need more.
  constexpr std::size_t room_kept_max = 256;
  constexpr std::size_t own_room_max = 8;
  auto& [entries, gaps] = slots_[slot];
  entries.clear();
  gaps = 0;
  if (entries.capacity() > own_room_max) {
    Entries room = std::exchange(entries, {});
    if (room.capacity() <= room_kept_max) spare_room_.push_back(std::move(room));
  }
  const std::uint32_t level = slot / slots_per_level;
  slots_in_use_[level] &= ~(std::uint64_t{1} << (slot % slots_per_level));
  if (slots_in_use_[level] == 0) levels_in_use_ &= ~(1U << level);
}

}  // namespace ranksim::emulator
