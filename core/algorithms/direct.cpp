#include <utility>

#include "core/algorithms/collective.hpp"
#include "core/support/assert.hpp"

namespace ranksim::detail {
namespace {

/// Trades blocks with the `peers` ranks from `first_peer` on. `blocks_for(peer)` gives the one that
/// leaves and the one that arrives. Where data goes only one way, an empty block goes back, so
/// that, as with `send`, the sender finishes only once its receiver has come.
template <class BlocksFor>
Steps trade(const Collective& call, int first_peer, int peers, BlocksFor blocks_for) {
  RANKSIM_ASSERT(first_peer >= 0 && first_peer < call.size() && peers <= call.size());
  for (int turn = 0; turn < peers; ++turn) {
    const int peer = (first_peer + turn) % call.size();
    const std::pair<Buffer, Buffer> blocks = blocks_for(peer);
    if (peer == call.rank()) {
      call.copy(blocks.second, blocks.first);
    } else if (blocks.first.count > 0 || blocks.second.count > 0) {
      co_yield call.send(peer, blocks.first);
      co_yield call.receive(peer, blocks.second);
    }
  }
  co_yield await_transfers;
}

/// The root trades with all, and the others with the root.
template <class BlocksFor>
Steps trade_at_root(const Collective& call, BlocksFor blocks_for) {
  const int root = call.call.peer;
  return trade(call, root, root == call.rank() ? call.size() : 1, blocks_for);
}

Steps direct_gather(const Collective& call) {
  return trade_at_root(call, [&call, root = call.call.peer](int peer) {
    return std::pair(peer == root ? call.input(0) : Buffer{},
                     call.rank() == root ? call.output(peer) : Buffer{});
  });
}

Steps direct_scatter(const Collective& call) {
  return trade_at_root(call, [&call, root = call.call.peer](int peer) {
    return std::pair(call.rank() == root ? call.input(peer) : Buffer{},
                     peer == root ? call.output(0) : Buffer{});
  });
}

// Each rank begins with itself, so that not all turn to the same peer at once.
Steps direct_all_to_all(const Collective& call) {
  RANKSIM_ASSERT(std::ssize(call.inputs) == call.size() &&
                 call.outputs.size() == call.inputs.size());
  return trade(call, call.rank(), call.size(),
               [&call](int peer) { return std::pair(call.input(peer), call.output(peer)); });
}

}  // namespace

CollectiveAlgorithm direct_algorithm(CallKind kind) {
  if (kind == CallKind::gather) return direct_gather;
  if (kind == CallKind::scatter) return direct_scatter;
  if (kind == CallKind::all_to_all) return direct_all_to_all;
  return nullptr;
}

}  // namespace ranksim::detail
