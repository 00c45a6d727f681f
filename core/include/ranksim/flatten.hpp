#pragma once

#include <cstdint>
#include <ranksim/tensor.hpp>
#include <vector>

namespace ranksim {

/// Copies tensors of one dtype and device, in order, into a new 1-D tensor.
Tensor flatten(const std::vector<Tensor>& tensors, Site site = Site::here());

/// Undoes `flatten`: views into `flat` with the shapes of `like`.
std::vector<Tensor> unflatten(const Tensor& flat, const std::vector<Tensor>& like,
                              Site site = Site::here());

/// Where each rank's part of a tensor lies, in elements.
struct SplitOffsets {
  std::vector<std::int64_t> offsets;
  std::vector<std::int64_t> lengths;
};

/// Cuts dimension 0 into `parts`. `splits` counts the rows of each; empty means equal parts.
SplitOffsets split_offsets(const Shape& shape, const std::vector<std::int64_t>& splits, int parts,
                           Site site = Site::here());

}  // namespace ranksim
