#include "core/algorithms/whole_group.hpp"

#include <algorithm>
#include <cstring>
#include <ranges>

#include "core/algorithms/collective.hpp"

namespace ranksim::detail {
namespace {

/// Takes the elements a slab at a time, so that each member's are read once and written once while
/// the partial results stay in the cache.
class WholeGroup {
 public:
  WholeGroup(const Call& call, const Reduction& reduction, std::span<const Party> parties)
      : call_(call),
        reduction_(reduction),
        parties_(parties),
        width_(size_of(call.dtype)),
        partial_(slab_bytes) {}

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
      } else if (is_in_switch(strand.scheme)) {
        call_.kind == CallKind::all_reduce ? all_reduce_in_switch(strand)
                                           : scatter_in_switch(strand);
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
    const Ring& ring = plan().setting->wiring.rings.at(strand.route);
    const std::int64_t count = slab.length();
    reduction_.begin(partial_.data(), at(input_of(ring.after(owner, 1)), slab), count);
    for (int distance = 2; distance <= std::ssize(parties_); ++distance) {
      reduction_.fold(partial_.data(), at(input_of(ring.after(owner, distance)), slab),
                      partial_.data(), count);
    }
    reduction_.finish(partial_.data(), count);
    return partial_.data();
  }

  /// Of the results that one rank gets. An uneven block may end before the strand does.
  void for_each_slab_of(const Strand& strand, int owner, auto visit) const {
    const std::int64_t end = strand.is_packed
                                 ? strand.elements.end
                                 : std::min(strand.elements.end, tensor_of(owner).count);
    for_each_slab(strand, {0, end - strand.elements.begin}, visit);
  }

  void reduce_to(const Strand& strand, int owner, auto input_of) const {
    for_each_slab_of(strand, owner, [&](Range slab) {
      copy(at(tensor_of(owner), slab), fold_round(strand, owner, slab, input_of), slab);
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

  /// `order` is the tree's, from the root down. Each node has a part of the slab at `own(node)`.
  void all_reduce_up(const Tree& tree, std::span<const int> order, Range slab, auto own) const {
    for (const int node : order | std::views::reverse) {
      std::byte* const sum = own(node);
      bool is_partial = false;
      for (const int child : tree[static_cast<std::size_t>(node)].children) {
        if (child == TreeLinks::none) continue;
        if (std::exchange(is_partial, true)) {
          reduction_.merge(sum, sum, own(child), slab.length());
        } else {
          reduction_.fold(sum, sum, own(child), slab.length());
        }
      }
      if (!is_partial) reduction_.begin(sum, sum, slab.length());
    }
    reduction_.finish(own(order.front()), slab.length());
    spread(own(order.front()), slab);
  }

  void all_reduce_by_tree(const Strand& strand) const {
    const Tree& tree = plan().setting->wiring.trees.at(strand.route);
    const pooled::Vector<int> order = from_the_root_down(tree);
    for_each_slab(strand, {0, strand.elements.length()}, [&](Range slab) {
      all_reduce_up(tree, order, slab, [&](int rank) { return at(tensor_of(rank), slab); });
    });
  }

  void sum_in_switch(std::byte* sum, std::span<const int> ranks, Range slab, auto input_of) const {
    pooled::Vector<const std::byte*> terms;
    terms.reserve(ranks.size());
    for (const int rank : ranks) terms.push_back(at(input_of(rank), slab));
    reduction_.at_once(sum, terms, slab.length());
  }

  void all_reduce_in_switch(const Strand& strand) const {
    const Hosts& hosts = plan().setting->hosts;
    Tree tree;
    for (int host = 0; host < std::ssize(hosts); ++host)
      tree.push_back(links_among_hosts(host, static_cast<int>(hosts.size()), strand.route == 1));
    const pooled::Vector<int> order = from_the_root_down(tree);
    for_each_slab(strand, {0, strand.elements.length()}, [&](Range slab) {
      for (const std::vector<int>& ranks : hosts) {
        sum_in_switch(at(tensor_of(ranks.front()), slab), ranks, slab,
                      [&](int rank) { return tensor_of(rank); });
      }
      all_reduce_up(tree, order, slab, [&](int host) {
        return at(tensor_of(hosts[static_cast<std::size_t>(host)].front()), slab);
      });
    });
  }

  void scatter_in_switch(const Strand& strand) const {
    for (int owner = 0; owner < std::ssize(parties_); ++owner) {
      for_each_slab_of(strand, owner, [&](Range slab) {
        sum_in_switch(at(tensor_of(owner), slab), plan().setting->hosts.front(), slab,
                      [&](int rank) { return party(rank).inputs[owner]; });
      });
    }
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
  Scratch partial_;
};

}  // namespace

bool can_work_out(const Call& call) {
  if (!call.type().reduces && call.kind != CallKind::all_gather && call.kind != CallKind::broadcast)
    return false;
  // Each member may scale by a factor of its own.
  if (call.parts > 1 || call.has_stand_ins || call.has_bad_overlap ||
      call.op.kind == ReduceOp::Kind::premul_sum)
    return false;
  if (std::ranges::none_of(call.widest_side(), &Buffer::count)) return false;
  const std::span<const Strand> strands = static_cast<const Plan&>(*call.plan).strands;
  return std::ranges::count(strands, Scheme::pat, &Strand::scheme) == 0;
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
