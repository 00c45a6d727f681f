#pragma once

#include <functional>
#include <span>

#include "memory.hpp"

// Ops are computed as the program issues them, ahead of their streams' virtual time. That gives the
// right values unless one needs memory that a call has yet to fill. So what cannot be done at once
// is an *action*, which *claims* its bytes until the emulator says that it is due.
namespace ranksim::gpu {

struct Claim {
  std::shared_ptr<Allocation> allocation;
  std::int64_t begin;
  std::int64_t end;
  bool is_write;
  /// Whether the op may skip some of these bytes.
  bool has_gaps = false;
};

/// Python carries out those that have no `deed`.
std::int64_t add_action(std::span<const Claim> claims, std::function<void()> deed);
/// Whether an action has claimed any of those bytes, and one of the two writes.
bool is_claimed(const Claim& wanted);
/// Blocks the host until the current stream has brought all of its values.
void await_values(const c10::Storage& storage);
bool has_actions();
/// Those that have a deed.
int count_deferred_ops();

}  // namespace ranksim::gpu
