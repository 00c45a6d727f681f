#pragma once

#include <cstdint>
#include <ranksim/dtype.hpp>
#include <ranksim/site.hpp>
#include <set>
#include <vector>

namespace ranksim::detail {
class TensorBudget;
}

namespace ranksim::scenarios {

/// What the steps so far say of their tensors, by which a file is refused before it has run.
class TensorPlan {
 public:
  /// A step gives the name with that index a tensor. `bytes` are those of all ranks that take it.
  void note(std::size_t name, DType dtype, double bytes, Site site);
  /// As `note`, for a step whose result has the dtype of another tensor.
  void note_like(std::size_t name, std::size_t other);

  /// Those that the name may have by now.
  const std::set<DType>& dtypes_of(std::size_t name) const { return names_[name].dtypes; }

  /// Gives the run up, at the first step that would pass the budget's limit in one of so many
  /// processes.
  void require_fits(detail::TensorBudget& budget, int ranks, int processes) const;

 private:
  struct Name {
    std::set<DType> dtypes;
    double bytes = 0;
  };
  struct Peak {
    double bytes;
    Site site;
  };

  Name& named(std::size_t name);

  std::vector<Name> names_;
  double bytes_ = 0;
  std::vector<Peak> peaks_;
};

}  // namespace ranksim::scenarios
