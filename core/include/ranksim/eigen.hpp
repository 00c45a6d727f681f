#pragma once

#include <Eigen/Core>
#include <ranksim/tensor.hpp>

namespace ranksim {

namespace detail {
/// The tensor's memory, once it is known to hold `dtype` on the host, in `dimensions` if given.
void* mappable_memory(const Tensor& tensor, DType dtype, int dimensions, Site site);
inline constexpr int any_dimensions = -1;

template <class T>
T* mappable_memory(const Tensor& tensor, int dimensions, Site site) {
  if constexpr (std::is_same_v<T, Eigen::half>) {
    return static_cast<T*>(mappable_memory(tensor, DType::float16, dimensions, site));
  } else if constexpr (std::is_same_v<T, Eigen::bfloat16>) {
    return static_cast<T*>(mappable_memory(tensor, DType::bfloat16, dimensions, site));
  } else {
    return static_cast<T*>(mappable_memory(tensor, dtype_of<T>(), dimensions, site));
  }
}
}  // namespace detail

template <class T>
using VectorMap = Eigen::Map<Eigen::Matrix<T, Eigen::Dynamic, 1>>;
template <class T>
using MatrixMap = Eigen::Map<Eigen::Matrix<T, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>>;

/// All elements of a host tensor, without a copy. The tensor must outlive the map.
template <class T>
VectorMap<T> as_vector(const Tensor& tensor, Site site = Site::here()) {
  return {detail::mappable_memory<T>(tensor, detail::any_dimensions, site), tensor.numel()};
}

/// A 2-D host tensor, without a copy. The tensor must outlive the map.
template <class T>
MatrixMap<T> as_matrix(const Tensor& tensor, Site site = Site::here()) {
  T* const memory = detail::mappable_memory<T>(tensor, 2, site);
  return {memory, tensor.shape()[0], tensor.shape()[1]};
}

}  // namespace ranksim
