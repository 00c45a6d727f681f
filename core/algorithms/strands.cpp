#include <list>
#include <vector>

#include "core/algorithms/collective.hpp"

namespace ranksim::detail {
namespace {

/// For each block of one side of a call, the copy in which the plan has gathered small pieces.
class PackedCopy {
 public:
  PackedCopy(const Collective& call, std::span<const Buffer> blocks)
      : call_(call),
        blocks_(blocks),
        count_(length_of(call.plan().packed)),
        memory_(call.scratch(count_ * std::ssize(blocks))) {}

  void pack() const {
    for_each_piece([this](Buffer own, Buffer packed) { call_.copy(packed, own); });
  }
  void unpack() const {
    for_each_piece([this](Buffer own, Buffer packed) { call_.copy(own, packed); });
  }

  /// The strand's elements of each block.
  pooled::Vector<Buffer> of(const Strand& strand) const {
    pooled::Vector<Buffer> slices;
    slices.reserve(blocks_.size());
    for (std::size_t block = 0; block < blocks_.size(); ++block) {
      slices.push_back(call_.slice(strand.is_packed ? copy_of(block) : blocks_[block],
                                   strand.elements.begin, strand.elements.length()));
    }
    return slices;
  }

 private:
  static std::int64_t length_of(std::span<const Range> ranges) {
    std::int64_t length = 0;
    for (const Range& range : ranges) length += range.length();
    return length;
  }

  Buffer copy_of(std::size_t block) const {
    return {
        offset_by(memory_.data(), static_cast<std::int64_t>(block) * count_ * call_.element_bytes),
        count_};
  }

  void for_each_piece(auto visit) const {
    for (std::size_t block = 0; count_ > 0 && block < blocks_.size(); ++block) {
      std::int64_t first = 0;
      for (const Range& range : call_.plan().packed) {
        visit(call_.slice(blocks_[block], range.begin, range.length()),
              call_.slice(copy_of(block), first, range.length()));
        first += range.length();
      }
    }
  }

  const Collective& call_;
  std::span<const Buffer> blocks_;
  std::int64_t count_;
  Scratch memory_;
};

TreeLinks own_links(const Collective& call) {
  return call.plan().setting->wiring.trees.at(
      call.strand->route)[static_cast<std::size_t>(call.rank())];
}

/// Whether its results come back down in a second pass.
bool has_two_passes(const Collective& call, const Strand& strand) {
  return call.call.kind == CallKind::all_reduce && strand.scheme != Scheme::ring;
}

Steps first_pass(const Collective& call) {
  const bool scatters = call.call.kind == CallKind::reduce_scatter;
  switch (call.strand->scheme) {
    case Scheme::tree: return tree_up(call, own_links(call), call.output(0));
    case Scheme::nvls:
    case Scheme::nvls_tree: return scatters ? switch_reduce_scatter(call) : switch_up(call);
    case Scheme::pat: return pat_reduce_scatter(call);
    case Scheme::ring: break;
  }
  if (scatters) return ring_reduce_scatter(call);
  return call.call.kind == CallKind::reduce ? ring_reduce(call) : ring_all_reduce(call);
}

Steps second_pass(const Collective& call) {
  return call.strand->scheme == Scheme::tree ? tree_down(call, own_links(call), call.output(0))
                                             : switch_down(call);
}

/// One pass over one strand.
struct Pass {
  Pass(const Collective& call, const Strand& strand, const PackedCopy& from, const PackedCopy& to,
       bool is_second)
      : inputs(from.of(strand)),
        outputs(to.of(strand)),
        part{call.group, call.call, call.reduction, call.element_bytes, call.signature,
             inputs,     outputs,   &strand,        call.is_outline},
        steps(is_second ? second_pass(part) : first_pass(part)) {}

  pooled::Vector<Buffer> inputs;
  pooled::Vector<Buffer> outputs;
  Collective part;
  Steps steps;
};

/// Each begins the transfers of its next hop, and then all wait together.
Steps hop_by_hop(std::list<Pass> passes) {
  while (true) {
    for (auto pass = passes.begin(); pass != passes.end();) {
      const Step* step = pass->steps.next();
      for (; step != nullptr && step->kind != Step::Kind::await; step = pass->steps.next())
        co_yield *step;
      pass = step == nullptr ? passes.erase(pass) : std::next(pass);
    }
    if (passes.empty()) co_return;
    co_yield await_transfers;
  }
}

}  // namespace

// All ranks take the strands in one order, so no two can wait for each other. Every tree's sums go
// up before any results come down, so that the trees overlap.
Steps reduce_by_plan(const Collective& call) {
  const bool is_in_place = call.call.type().is_in_place();
  const PackedCopy inputs(call, is_in_place ? std::span<const Buffer>() : call.inputs);
  const PackedCopy outputs(call, call.outputs);
  (is_in_place ? outputs : inputs).pack();

  const std::span<const Strand> strands = call.plan().strands;
  for (const bool is_second : {false, true}) {
    for (std::size_t first = 0, end = 0; first < strands.size(); first = end) {
      for (++end; end < strands.size() && strands[end].joins_previous;) ++end;
      if (is_second && !has_two_passes(call, strands[first])) continue;
      if (end == first + 1) {
        Pass pass(call, strands[first], inputs, outputs, is_second);
        co_yield pass.steps;
        continue;
      }
      std::list<Pass> passes;
      for (const Strand& strand : strands.subspan(first, end - first))
        passes.emplace_back(call, strand, inputs, outputs, is_second);
      Steps steps = hop_by_hop(std::move(passes));
      co_yield steps;
    }
  }
  co_yield await_transfers;
  if (!call.call.written.empty()) outputs.unpack();
}

}  // namespace ranksim::detail
