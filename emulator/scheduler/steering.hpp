#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "core/model/event.hpp"

namespace ranksim::emulator {

/// Whether the event is a *move* of its rank's program: a call, a query of the store, or a wait
/// that is neither's. Moves are counted apart from packets and lines, so their numbers outlast
/// changes to both.
bool is_move(const detail::Event& event);

/// A change point at a chosen place.
struct Delay {
  bool operator==(const Delay&) const = default;

  std::uint64_t rank = 0;
  /// The rank falls behind when it next wakes after this many moves.
  std::uint64_t moves = 0;
  /// The last of those is a query, and it is the query that falls behind on its way to the store.
  bool is_of_query = false;
};

/// What a guided search wants of a run. It is spelled out in the bits of a *steered* seed, so a
/// seed remains all that it takes to repeat a run.
struct Steering {
  static constexpr std::size_t delays_max = 3;
  /// Steered seeds are from this one up to twice as much, which a double still holds exactly.
  static constexpr std::uint64_t first_seed = std::uint64_t{1} << 52U;

  static constexpr bool is_in(std::uint64_t seed) { return seed / first_seed == 1; }
  /// Any other seed has no delays, and is loose.
  static Steering of(std::uint64_t seed);
  /// `salt` fills the bits that are left. Nothing if too few are.
  std::optional<std::uint64_t> to_seed(std::uint64_t salt) const;

  /// If nothing else can move, the first of them that is waiting goes on.
  std::vector<Delay> delays{};
  /// A listener that asks for any port gets the lowest, and so one that has just been freed.
  bool reuses_ports = false;
  /// There are random change points too, and the delays may be short.
  bool is_loose = false;
};

}  // namespace ranksim::emulator
