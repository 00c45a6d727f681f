#include <map>
#include <set>

#include "scenarios/shrink/rewrites.hpp"

namespace ranksim::scenarios {
namespace {

using Lengths = std::map<std::int64_t, std::int64_t>;

Pointer with_lengths(const Pointer& step, const Lengths& changes) {
  std::vector<Pointer> lengths = lengths_in(step);
  for (Pointer& length : lengths) {
    if (const auto change = changes.find(number_in(length).value_or(-1)); change != changes.end())
      length = scalar(std::to_string(change->second), length->site);
  }
  return lengths.empty() ? step : with_shape(step, std::move(lengths));
}

/// Tensors that meet in a call must shrink in step, so these change a length wherever it stands.
std::vector<Lengths> joint_changes(const std::set<std::int64_t>& lengths, int ranks) {
  std::vector<Lengths> changes(2);
  for (const std::int64_t length : lengths) {
    changes[0][length] = 1;
    changes[1].emplace(length, std::ssize(changes[1]) + 1);
  }
  for (const std::int64_t length : lengths) {
    for (const std::int64_t smaller : smaller_numbers(length)) {
      Lengths& change = changes.emplace_back(Lengths{{length, smaller}});
      std::int64_t whole = 0;
      if (ranks == 1 || __builtin_mul_overflow(length, ranks, &whole) || !lengths.contains(whole))
        continue;
      // With the side of a gather or a scatter that has a block for each rank.
      change[whole] = smaller * ranks;
      changes.push_back({{length, smaller}});
    }
  }
  return changes;
}

void add_smaller_tensors(const Pointer& root, int ranks, std::vector<Rewrite>& rewrites) {
  const std::vector<PlacedStep> steps = all_steps(root);
  std::set<std::int64_t> all;
  for (const PlacedStep& placed : steps) {
    for (const Pointer& length : lengths_in(placed.step)) {
      if (const std::int64_t number = number_in(length).value_or(0); number > 0) all.insert(number);
    }
  }
  if (all.empty()) return;
  for (const Lengths& change : joint_changes(all, ranks)) {
    rewrites.emplace_back([=] {
      return with_each_step(root, [&](const Pointer& step) { return with_lengths(step, change); });
    });
  }
  for (const PlacedStep& placed : steps) {
    const std::vector<Pointer> lengths = lengths_in(placed.step);
    for (std::size_t axis = 0; axis < lengths.size(); ++axis) {
      const std::int64_t length = number_in(lengths[axis]).value_or(0);
      std::vector<Pointer> smaller = lengths;
      if (length > 1) {
        smaller[axis] = scalar("1", lengths[axis]->site);
      } else if (length == 1 && lengths.size() > 1) {
        smaller.erase(smaller.begin() + static_cast<std::ptrdiff_t>(axis));
      } else {
        continue;
      }
      rewrites.emplace_back(
          [=] { return with_step(root, placed.path, with_shape(placed.step, smaller)); });
    }
  }
}

void add_smaller_parameters(const Pointer& root, std::vector<Rewrite>& rewrites) {
  const Pointer workload = child(root, "workload");
  if (!workload) return;
  for (const Node::Entry& entry : workload->entries) {
    for (const std::int64_t number : smaller_numbers(number_in(entry.value).value_or(0))) {
      rewrites.emplace_back([=] {
        return with(
            root, "workload",
            with(workload, entry.key->text, scalar(std::to_string(number), entry.value->site)));
      });
    }
  }
}

}  // namespace

void add_smaller_sizes(const Pointer& root, int ranks, std::vector<Rewrite>& rewrites) {
  add_smaller_tensors(root, ranks, rewrites);
  add_smaller_parameters(root, rewrites);
}

}  // namespace ranksim::scenarios
