#include "core/algorithms/collective.hpp"
#include "core/support/assert.hpp"

namespace ranksim::detail {
namespace {

constexpr int none = TreeLinks::none;

// Each rank folds its own input into its first child's partial, and then adds the other children's
// in order. The root's result goes back down.
Steps tree_all_reduce(const Collective& call) {
  const Buffer tensor = call.output(0);
  const TreeLinks& tree = call.group.tree;
  RANKSIM_ASSERT(tree.parent != call.rank() && tree.parent < call.size());
  const std::int64_t chunk = call.pipeline_chunk(tensor);

  for (std::int64_t first = 0; first < tensor.count; first += chunk) {
    const Buffer own = call.slice(tensor, first, chunk);
    bool is_partial = false;
    for (const int child : tree.children) {
      if (child == none) continue;
      co_yield call.receive(child, own, is_partial ? Intake::Mode::merge : Intake::Mode::fold);
      co_yield await_transfers;
      is_partial = true;
    }
    if (!is_partial) call.reduction.begin(own.data, own.data, own.count);
    if (tree.parent == none) {
      call.reduction.finish(own.data, own.count);
    } else {
      co_yield call.send(tree.parent, own);
    }
  }

  for (std::int64_t first = 0; first < tensor.count; first += chunk) {
    const Buffer result = call.slice(tensor, first, chunk);
    if (tree.parent != none) co_yield call.receive(tree.parent, result);
    co_yield await_transfers;
    for (const int child : tree.children) {
      if (child != none) co_yield call.send(child, result);
    }
  }
  co_yield await_transfers;
}

Steps tree_barrier(const Collective& call) {
  const TreeLinks& tree = call.group.tree;
  const Buffer token;
  for (const int child : tree.children) {
    if (child != none) co_yield call.receive(child, token);
  }
  co_yield await_transfers;
  if (tree.parent != none) {
    co_yield call.send(tree.parent, token);
    co_yield call.receive(tree.parent, token);
    co_yield await_transfers;
  }
  for (const int child : tree.children) {
    if (child != none) co_yield call.send(child, token);
  }
  co_yield await_transfers;
}

}  // namespace

CollectiveAlgorithm tree_algorithm(CallKind kind) {
  if (kind == CallKind::all_reduce) return tree_all_reduce;
  if (kind == CallKind::barrier || kind == CallKind::subgroup) return tree_barrier;
  return nullptr;
}

}  // namespace ranksim::detail
