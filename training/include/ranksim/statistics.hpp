#pragma once

#include <cstddef>
#include <cstdint>
#include <ranksim/process_group.hpp>
#include <ranksim/tensor.hpp>
#include <tuple>

namespace ranksim {

namespace detail {
struct MomentsState;
}

struct MomentOptions {
  int dim = 0;           ///< The samples lie along it. -1 is the last.
  bool keepdim = false;  ///< Leaves `dim` in the results, with length 1.
  bool unbiased = true;  ///< Divides by count - 1, and not by count.
  bool sync = true;      ///< False: this rank's samples alone, and no collective.
  double eps = 1e-8;     ///< For `mean_std` only: std is the root of var + eps.
};

/// It binds as `[mean, var, count]`, and keeps the samples alive for `backward`.
struct MeanVar {
  /// The gradient of this rank's samples, for a loss that is the sum of all ranks' losses. A null
  /// gradient counts as zeros. If the statistics were synchronised, every member calls it, and it
  /// makes one all_reduce. The samples must not have been written to since.
  Tensor backward(Tensor grad_mean, Tensor grad_var, CallOptions options = {}) const;

  template <std::size_t Index>
  auto get() const {
    return std::get<Index>(std::tie(mean, var, count));
  }

  Tensor mean, var;
  std::int64_t count = 0;  ///< The length of `dim` over all ranks.

 private:
  friend struct detail::Access;
  detail::Ref<detail::MomentsState> state_;
};

/// As MeanVar.
struct MeanStd {
  Tensor backward(Tensor grad_mean, Tensor grad_std, CallOptions options = {}) const;

  template <std::size_t Index>
  auto get() const {
    return std::get<Index>(std::tie(mean, std, count));
  }

  Tensor mean, std;
  std::int64_t count = 0;

 private:
  friend struct detail::Access;
  detail::Ref<detail::MomentsState> state_;
};

/// The statistics of all members' samples, as if joined along `dim`. Ranks may hold any number of
/// them, or none, and agree on the rest of the shape. It makes two all_reduces of float64, and
/// rounds once, to the samples' dtype. With an empty group handle, the statistics are local.
MeanVar mean_var(ProcessGroup group, Tensor samples, MomentOptions moments = {},
                 CallOptions options = {});
MeanStd mean_std(ProcessGroup group, Tensor samples, MomentOptions moments = {},
                 CallOptions options = {});

/// Of this rank's samples alone.
MeanVar mean_var(Tensor samples, MomentOptions moments = {}, Site site = Site::here());
MeanStd mean_std(Tensor samples, MomentOptions moments = {}, Site site = Site::here());

}  // namespace ranksim

template <>
struct std::tuple_size<ranksim::MeanVar> : std::integral_constant<std::size_t, 3> {};
template <>
struct std::tuple_size<ranksim::MeanStd> : std::integral_constant<std::size_t, 3> {};

template <std::size_t Index>
struct std::tuple_element<Index, ranksim::MeanVar>
    : std::tuple_element<Index, std::tuple<ranksim::Tensor, ranksim::Tensor, std::int64_t>> {};
template <std::size_t Index>
struct std::tuple_element<Index, ranksim::MeanStd> : std::tuple_element<Index, ranksim::MeanVar> {};
