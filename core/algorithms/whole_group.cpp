#include "core/algorithms/whole_group.hpp"

#include <algorithm>
#include <array>
#include <cstring>

#include "core/planning/plan.hpp"
#include "core/support/assert.hpp"

namespace ranksim::detail {
namespace {

/// Takes the elements a slab at a time, so that each member's are read once and written once while
/// the partial results stay in the cache.
class WholeGroup {
 public:
  WholeGroup(const Call& call, const Reduction& reduction, std::span<const Party> parties)
      : call_(call), reduction_(reduction), parties_(parties), width_(size_of(call.dtype)) {}

  void broadcast() const {
    for_each_slab({0, call_.outputs[0].count},
                  [&](Range slab) { spread(at(tensor_of(call_.peer), slab), slab); });
  }

  void all_gather() const {
    for (std::size_t block = 0; block < parties_.size(); ++block) {
      const Buffer source = parties_[block].inputs[0];
      for_each_slab({0, source.count}, [&](Range slab) {
        for (const Party& party : parties_)
          copy(at(party.outputs[block], slab), at(source, slab), slab);
      });
    }
  }

  void reduce() const {
    for (const Strand& strand : plan().strands) {
      if (strand.scheme == Scheme::tree) {
        all_reduce_by_tree(strand);
      } else if (call_.kind == CallKind::all_reduce) {
        all_reduce_by_ring(strand);
      } else if (call_.kind == CallKind::reduce) {
        reduce_to(strand, call_.peer, [&](int rank) { return tensor_of(rank); });
      } else {
        for (int owner = 0; owner < std::ssize(parties_); ++owner)
          reduce_to(strand, owner, [&](int rank) { return party(rank).inputs[owner]; });
      }
    }
  }

 private:
  static constexpr std::int64_t slab_bytes = 16 << 10;

  const Plan& plan() const { return static_cast<const Plan&>(*call_.plan); }
  const Party& party(int rank) const { return parties_[static_cast<std::size_t>(rank)]; }
  Buffer tensor_of(int rank) const { return party(rank).outputs[0]; }
  std::byte* at(Buffer buffer, Range slab) const {
    return offset_by(buffer.data, slab.begin * width_);
  }

  void copy(std::byte* target, const std::byte* source, Range slab) const {
    if (target != source && target != nullptr)
      std::memmove(target, source, static_cast<std::size_t>(slab.length() * width_));
  }

  void spread(const std::byte* result, Range slab) const {
    for (const Party& each : parties_) copy(at(each.outputs[0], slab), result, slab);
  }

  void for_each_slab(Range elements, auto visit) const {
    const std::int64_t length = slab_bytes / width_;
    for (std::int64_t first = elements.begin; first < elements.end; first += length)
      visit(Range{first, std::min(first + length, elements.end)});
  }

  /// `part` counts from the strand's start, and the slabs from the tensor's or the block's.
  void for_each_slab(const Strand& strand, Range part, auto visit) const {
    const Range wanted{strand.elements.begin + part.begin, strand.elements.begin + part.end};
    if (!strand.is_packed) {
      for_each_slab(wanted, visit);
      return;
    }
    std::int64_t packed = 0;
    for (const Range& piece : plan().packed) {
      const std::int64_t shift = piece.begin - packed;
      for_each_slab(Range{std::max(piece.begin, wanted.begin + shift),
                          std::min(piece.end, wanted.end + shift)},
                    visit);
      packed += piece.length();
    }
  }

  /// A left fold that begins after `owner` and ends with it.
  const std::byte* fold_round(const Strand& strand, int owner, Range slab, auto input_of) const {
    // A rank's stack is small, and each page that it touches stays.
    alignas(64) static thread_local std::array<std::byte, slab_bytes> partial;
    const Ring& ring = plan().setting->wiring.rings.at(strand.route);
    const std::int64_t count = slab.length();
    reduction_.begin(partial.data(), at(input_of(ring.after(owner, 1)), slab), count);
    for (int distance = 2; distance <= std::ssize(parties_); ++distance) {
      reduction_.fold(partial.data(), at(input_of(ring.after(owner, distance)), slab),
                      partial.data(), count);
    }
    reduction_.finish(partial.data(), count);
    return partial.data();
  }

  void reduce_to(const Strand& strand, int owner, auto input_of) const {
    const Buffer result = tensor_of(owner);
    // An uneven block may end before the strand does.
    const Range part{0, strand.is_packed
                            ? strand.elements.length()
                            : std::min(strand.elements.end, result.count) - strand.elements.begin};
    for_each_slab(strand, part, [&](Range slab) {
      copy(at(result, slab), fold_round(strand, owner, slab, input_of), slab);
    });
  }

  void all_reduce_by_ring(const Strand& strand) const {
    const std::vector<int>& owners = plan().setting->wiring.rings.at(strand.route).ranks();
    const auto input_of = [&](int rank) { return tensor_of(rank); };
    for (std::size_t place = 0; place < strand.chunks.size(); ++place) {
      for (const Range& chunk : strand.chunks[place]) {
        for_each_slab(strand, chunk, [&](Range slab) {
          spread(fold_round(strand, owners[place], slab, input_of), slab);
        });
      }
    }
  }

  void all_reduce_by_tree(const Strand& strand) const {
    const Tree& tree = plan().setting->wiring.trees.at(strand.route);
    const pooled::Vector<int> order = from_the_root_down(tree);
    for_each_slab(strand, {0, strand.elements.length()}, [&](Range slab) {
      for (auto rank = order.rbegin(); rank != order.rend(); ++rank)
        take_in_children(tree[static_cast<std::size_t>(*rank)], at(tensor_of(*rank), slab), slab);
      std::byte* const result = at(tensor_of(order.front()), slab);
      reduction_.finish(result, slab.length());
      spread(result, slab);
    });
  }

  void take_in_children(const TreeLinks& links, std::byte* own, Range slab) const {
    bool is_partial = false;
    for (const int child : links.children) {
      if (child == TreeLinks::none) continue;
      const std::byte* const arrived = at(tensor_of(child), slab);
      if (std::exchange(is_partial, true)) {
        reduction_.merge(own, own, arrived, slab.length());
      } else {
        reduction_.fold(own, own, arrived, slab.length());
      }
    }
    if (!is_partial) reduction_.begin(own, own, slab.length());
  }

  static pooled::Vector<int> from_the_root_down(const Tree& tree) {
    pooled::Vector<int> order;
    order.reserve(tree.size());
    order.push_back(static_cast<int>(std::ranges::find(tree, TreeLinks::none, &TreeLinks::parent) -
                                     tree.begin()));
    for (std::size_t next = 0; next < order.size(); ++next) {
      for (const int child : tree.at(static_cast<std::size_t>(order[next])).children) {
        if (child != TreeLinks::none) order.push_back(child);
      }
    }
    RANKSIM_ASSERT(order.size() == tree.size());
    return order;
  }

  const Call& call_;
  const Reduction& reduction_;
  std::span<const Party> parties_;
  std::int64_t width_;
};

}  // namespace

bool can_work_out(const Call& call) {
  const CallType& type = call.type();
  if (!type.reduces && call.kind != CallKind::all_gather && call.kind != CallKind::broadcast)
    return false;
  // Each member may scale by a factor of its own.
  if (call.parts > 1 || call.has_stand_ins || call.has_bad_overlap ||
      call.op.kind == ReduceOp::Kind::premul_sum)
    return false;
  const std::span<const Buffer> widest = is_wide(type.input) ? call.inputs : call.outputs;
  if (std::ranges::none_of(widest, &Buffer::count)) return false;
  const auto is_known = [](const Strand& strand) {
    return strand.scheme == Scheme::ring || strand.scheme == Scheme::tree;
  };
  return std::ranges::all_of(static_cast<const Plan&>(*call.plan).strands, is_known);
}

void work_out(const Call& call, const Reduction& reduction, std::span<const Party> parties) {
  RANKSIM_ASSERT(parties.size() >= 2 && !call.meta);
  const WholeGroup group(call, reduction, parties);
  if (call.type().reduces) {
    group.reduce();
  } else if (call.kind == CallKind::all_gather) {
    group.all_gather();
  } else {
    group.broadcast();
  }
}

}  // namespace ranksim::detail
