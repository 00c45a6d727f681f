#pragma once

#include <cstddef>
#include <cstdint>
#include <ranksim/detail/handle.hpp>
#include <ranksim/dtype.hpp>
#include <ranksim/scalar.hpp>
#include <ranksim/site.hpp>
#include <span>
#include <string>
#include <vector>

namespace ranksim {

using Shape = std::vector<std::int64_t>;

namespace detail {
struct TensorState;

/// Converts elements in host memory into `target`, which has room for all of them.
void convert_bytes(std::span<const std::byte> source, DType from, void* target, DType to);

template <class T>
std::vector<T> bytes_to_vector(std::span<const std::byte> bytes, DType dtype) {
  const std::size_t count = bytes.size() / static_cast<std::size_t>(size_of(dtype));
  if constexpr (std::is_same_v<T, bool>) {
    std::vector<std::uint8_t> flags(count);
    convert_bytes(bytes, dtype, flags.data(), DType::boolean);
    return {flags.begin(), flags.end()};
  } else {
    std::vector<T> values(count);
    convert_bytes(bytes, dtype, values.data(), dtype_of<T>());
    return values;
  }
}
}  // namespace detail

/// A handle, possibly null, to contiguous memory on a rank's device. Copies share the memory, so
/// a const Tensor can still be written to. `Rank` makes tensors.
class Tensor {
 public:
  Tensor() = default;

  /// False for a null tensor, on which every other method throws UsageError.
  bool defined() const;
  explicit operator bool() const { return defined(); }

  const Shape& shape() const;
  DType dtype() const;
  std::int64_t numel() const;
  std::int64_t nbytes() const;

  /// A meta tensor has a size but no memory. Writing to it does nothing; reading it is an error.
  bool is_meta() const;

  /// Device memory, or null for a meta tensor. A `T` other than void must match the dtype.
  template <class T = void>
  T* data(Site site = Site::here()) const {
    if constexpr (!std::is_void_v<T>) require_dtype(dtype_of<std::remove_const_t<T>>(), site);
    return static_cast<T*>(address(site));
  }

  /// The label is shown in reports. Views and copies start with their source's label.
  Tensor& set_label(std::string label);
  const std::string& label() const;

  /// Converts as `to` does, and copies to the host.
  template <class T>
  std::vector<T> to_vector(Site site = Site::here()) const {
    return detail::bytes_to_vector<T>(to_bytes(site), dtype());
  }
  std::vector<std::byte> to_bytes(Site site = Site::here()) const;

  /// A converted copy. Floats round as in PyTorch; see docs/numerics.md.
  Tensor to(DType dtype, Site site = Site::here()) const;
  Tensor clone(Site site = Site::here()) const;

  /// A view of `length` rows of dimension 0.
  Tensor narrow(std::int64_t begin, std::int64_t length, Site site = Site::here()) const;
  /// A view with another shape. One length may be -1, for whatever is left.
  Tensor reshape(Shape shape, Site site = Site::here()) const;

  // These write in place, and return this tensor.
  Tensor fill(Scalar value, Site site = Site::here()) const;
  /// `source` has as many elements, and is converted.
  Tensor copy_from(const Tensor& source, Site site = Site::here()) const;
  Tensor copy_from_bytes(std::span<const std::byte> bytes, Site site = Site::here()) const;
  /// `other` has the same shape and dtype.
  Tensor add(const Tensor& other, Site site = Site::here()) const;
  Tensor add(Scalar value, Site site = Site::here()) const;
  Tensor mul(const Tensor& other, Site site = Site::here()) const;
  Tensor mul(Scalar value, Site site = Site::here()) const;

 private:
  friend struct detail::Access;
  void require_dtype(DType expected, Site site) const;
  void* address(Site site) const;

  detail::Ref<detail::TensorState> state_;
};

}  // namespace ranksim
