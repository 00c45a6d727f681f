#pragma once

#include <string>

#include "harness/checks/sampler/serving.hpp"

namespace ranksim::harness {

/// Some samples of a data set: how many, and the first few.
struct Samples {
  static Samples of(std::vector<std::int64_t> indices);
  /// They must come in ascending order.
  void add(std::int64_t begin, std::int64_t end);
  /// "sample 3 was", "samples 0 and 1 were" or "40 samples (0, 2, 5, ...) were".
  std::string as_subject() const;

  std::int64_t count = 0;
  std::vector<std::int64_t> first;
};

struct Tally {
  Samples repeated;
  Samples lost;
};

/// Deals the servings out again, without their padding. Equal servings count once, since ranks that
/// split a model between them read the same data. Nothing if that would take too much memory.
std::optional<Tally> tally(std::span<const Serving> servings);

}  // namespace ranksim::harness
