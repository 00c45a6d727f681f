#include "core/algorithms/collective.hpp"

namespace ranksim::detail {
namespace {

// Each rank begins with its own neighbour, so that not all turn to the same peer at once.

Steps send_blocks(const Collective& call) {
  for (int distance = 1; distance < call.size(); ++distance) {
    const int peer = call.group.along_ring(distance);
    if (call.input(peer).count > 0) co_yield call.send(peer, call.input(peer));
  }
}

Steps receive_blocks(const Collective& call) {
  for (int distance = 1; distance < call.size(); ++distance) {
    const int peer = call.group.along_ring(-distance);
    if (call.output(peer).count > 0) co_yield call.receive(peer, call.output(peer));
  }
}

}  // namespace

Steps direct_gather(const Collective& call) {
  const int root = call.call.peer;
  if (root == call.rank()) {
    call.copy(call.output(root), call.input(0));
    Steps receives = receive_blocks(call);
    co_yield receives;
  } else if (call.input(0).count > 0) {
    co_yield call.send(root, call.input(0));
  }
  co_yield await_transfers;
}

Steps direct_scatter(const Collective& call) {
  const int root = call.call.peer;
  if (root == call.rank()) {
    call.copy(call.output(0), call.input(root));
    Steps sends = send_blocks(call);
    co_yield sends;
  } else if (call.output(0).count > 0) {
    co_yield call.receive(root, call.output(0));
  }
  co_yield await_transfers;
}

Steps direct_all_to_all(const Collective& call) {
  call.copy(call.output(call.rank()), call.input(call.rank()));
  Steps sends = send_blocks(call);
  co_yield sends;
  Steps receives = receive_blocks(call);
  co_yield receives;
  co_yield await_transfers;
}

}  // namespace ranksim::detail
