
#include <bit>
#include <vector>

#include "core/algorithms/assignment.hpp"
#include "core/algorithms/collective.hpp"

namespace ranksim::detail {
namespace {

/// The call's elements are bytes.
template <class T>
Buffer buffer_of(T* values, std::size_t count) {
  return {reinterpret_cast<std::byte*>(values), static_cast<std::int64_t>(count * sizeof(T))};
}

/// A rank's subtree is the run of ranks from itself up to its lowest set bit further on. Its
/// children are at the powers of two within that.
struct BinomialPlace {
  explicit BinomialPlace(const Collective& call) : rank(static_cast<std::size_t>(call.rank())) {
    const auto size = static_cast<std::size_t>(call.size());
    const std::size_t reach =
        rank == 0 ? std::bit_ceil(size) : std::size_t{1} << std::countr_zero(rank);
    subtree = std::min(reach, size - rank);
    parent = static_cast<int>(rank - reach);
  }

  std::size_t rank;
  std::size_t subtree;
  int parent;
};

}  // namespace

Steps split_outline(const Collective& call) {
  const auto [rank, subtree, parent] = BinomialPlace(call);
  const auto sized = [](std::size_t bytes) {
    return Buffer{nullptr, static_cast<std::int64_t>(bytes)};
  };
  for (std::size_t child = 1; child < subtree; child *= 2)
    co_yield call.receive(static_cast<int>(rank + child), {});
  co_yield await_transfers;
  if (rank != 0) {
    co_yield call.send(parent, sized(subtree * sizeof(SplitWish)));
    co_yield call.receive(parent, {});
    co_yield await_transfers;
  }
  for (std::size_t child = std::bit_floor(subtree - 1); child > 0; child /= 2) {
    co_yield call.send(static_cast<int>(rank + child),
                       sized(std::min(child, subtree - child) * Assignment::bytes_per_rank));
  }
  co_yield await_transfers;
}

Steps tree_split(const Collective& call, int ranks_per_host, SharedMembers* shared,
                 std::optional<GroupLayout>& result) {
  const auto [rank, subtree, parent] = BinomialPlace(call);

  std::vector<SplitWish> wishes(subtree);
  wishes[0] = SplitWish::of(call.call);
  for (std::size_t child = 1; child < subtree; child *= 2) {
    co_yield call.receive(static_cast<int>(rank + child),
                          buffer_of(&wishes[child], std::min(child, subtree - child)));
  }
  co_yield await_transfers;

  Assignment assignment(shared);
  std::vector<int> wire;
  std::size_t wire_length = 0;
  if (rank == 0) {
    assignment.decide(wishes, call.group.members, ranks_per_host);
  } else {
    co_yield call.send(parent, buffer_of(wishes.data(), subtree));
    co_yield call.receive(parent, buffer_of(&wire_length, 1));
    co_yield await_transfers;
    wire.resize(wire_length);
    co_yield call.receive(parent, buffer_of(wire.data(), wire_length));
    co_yield await_transfers;
    assignment.decode(wire, subtree);
  }

  for (std::size_t child = std::bit_floor(subtree - 1); child > 0; child /= 2) {
    wire = assignment.encode(child, std::min(child, subtree - child));
    wire_length = wire.size();
    co_yield call.send(static_cast<int>(rank + child), buffer_of(&wire_length, 1));
    co_yield call.send(static_cast<int>(rank + child), buffer_of(wire.data(), wire_length));
    co_yield await_transfers;
  }
  result = assignment.layout_of(0);
}

}  // namespace ranksim::detail
