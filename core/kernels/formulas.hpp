#pragma once

#include <array>
#include <cmath>
#include <cstddef>
#include <type_traits>
#include <variant>

#include "core/support/portable.hpp"

// The arithmetic of the training blocks, one element at a time, for every device. `T` is a double,
// or an array of them that has a double's operators.
namespace ranksim::detail::formula {

template <class T, class Condition>
RANKSIM_PORTABLE T choose(const Condition& condition, const T& then, const T& otherwise) {
  if constexpr (std::is_same_v<Condition, bool>) {
    return condition ? then : otherwise;
  } else {
    return condition.select(then, otherwise);
  }
}

/// Unlike fmax, it lets a NaN through.
template <class T>
RANKSIM_PORTABLE T at_least(const T& value, double low) {
  if constexpr (std::is_same_v<T, double>) {
    return value < low ? low : value;
  } else {
    return (value < low).select(low, value);
  }
}

template <class T>
RANKSIM_PORTABLE T root(const T& value) {
  using std::sqrt;
  return sqrt(value);
}

template <class T>
using One = std::array<T, 1>;
template <class T>
using Two = std::array<T, 2>;

/// value / divisor.
struct Quotient {
  static constexpr std::size_t inputs = 1;
  template <class T>
  RANKSIM_PORTABLE One<T> operator()(const T& value) const {
    return {value / divisor};
  }
  double divisor;
};

/// For plain sums.
struct Identity {
  static constexpr std::size_t inputs = 1;
  template <class T>
  RANKSIM_PORTABLE One<T> operator()(const T& value) const {
    return {value};
  }
};

// Statistics. `shift` is close to the mean; `first` and `second` are the sums of the samples'
// distances from it, and of their squares. The distances are taken times `scale`, a power of two,
// which changes no digit and keeps those sums within range if their means are.

struct ShiftedPowers {
  static constexpr std::size_t inputs = 2;
  template <class T>
  RANKSIM_PORTABLE Two<T> operator()(const T& sample, const T& shift) const {
    const T distance = (sample * scale) - (shift * scale);
    return {distance, distance * distance};
  }
  double scale = 1;
};

/// How the variance, or the standard deviation, follows from those sums.
struct Spread {
  template <class T>
  RANKSIM_PORTABLE T of(const T& first, const T& second) const {
    const T variance =
        at_least<T>(second - (first * (first / count)), 0) / (degrees_of_freedom * scale * scale);
    return is_root ? root<T>(variance + eps) : variance;
  }
  double count;
  double degrees_of_freedom;  ///< NaN if there is none.
  bool is_root;
  double eps;
  double scale = 1;
};

struct MeanAndSpread {
  static constexpr std::size_t inputs = 3;
  template <class T>
  RANKSIM_PORTABLE Two<T> operator()(const T& shift, const T& first, const T& second) const {
    using std::isfinite;
    // Distances from an infinity are NaN, but the mean is that infinity.
    return {choose<T>(isfinite(shift), shift + (first / (spread.count * spread.scale)), shift),
            spread.of(first, second)};
  }
  Spread spread;
};

/// A sample's gradient is a straight line in its distance from the mean: its level, and its slope.
struct GradientLine {
  static constexpr std::size_t inputs = 4;
  template <class T>
  RANKSIM_PORTABLE Two<T> operator()(const T& of_mean, const T& of_spread, const T& first,
                                     const T& second) const {
    const T slope = spread.is_root ? T(of_spread / spread.of(first, second)) : T(of_spread * 2.0);
    // A spread that is undefined, and unused, must not spoil the mean's gradient.
    return {of_mean / spread.count,
            choose<T>(of_spread == 0.0, of_spread, slope / spread.degrees_of_freedom)};
  }
  Spread spread;
};

struct SampleGradient {
  static constexpr std::size_t inputs = 5;
  template <class T>
  RANKSIM_PORTABLE One<T> operator()(const T& sample, const T& shift, const T& mean_less_shift,
                                     const T& level, const T& slope) const {
    return {level + (slope * ((sample - shift) - mean_less_shift))};
  }
};

// CAME. A matrix's rows and columns each have a factor, and an element is scaled by both. They stay
// apart, because the product of two moving averages of a zero gradient can underflow.

struct PaddedSquare {
  static constexpr std::size_t inputs = 1;
  template <class T>
  RANKSIM_PORTABLE One<T> operator()(const T& value) const {
    return {(value * value) + eps};
  }
  double eps;
};

struct Blend {
  static constexpr std::size_t inputs = 2;
  template <class T>
  RANKSIM_PORTABLE One<T> operator()(const T& old, const T& fresh) const {
    return {(old * old_weight) + (fresh * fresh_weight)};
  }
  double old_weight;
  double fresh_weight;
};

struct RowFactor {
  static constexpr std::size_t inputs = 2;
  template <class T>
  RANKSIM_PORTABLE One<T> operator()(const T& average, const T& total_over_rows) const {
    return {1.0 / root<T>(average / (total_over_rows / rows))};
  }
  double rows;
};

struct ColumnFactor {
  static constexpr std::size_t inputs = 1;
  template <class T>
  RANKSIM_PORTABLE One<T> operator()(const T& average) const {
    return {1.0 / root(average)};
  }
};

struct SquaredUpdate {
  static constexpr std::size_t inputs = 3;
  template <class T>
  RANKSIM_PORTABLE One<T> operator()(const T& gradient, const T& row_factor,
                                     const T& column_factor) const {
    const T update = gradient * row_factor * column_factor;
    return {update * update};
  }
};

/// Scales a factor so that the update's root mean square is at most the threshold.
struct ClippedFactor {
  static constexpr std::size_t inputs = 2;
  template <class T>
  RANKSIM_PORTABLE One<T> operator()(const T& factor, const T& squared_updates) const {
    return {factor / at_least<T>(root<T>(squared_updates / elements) / threshold, 1)};
  }
  double elements;
  double threshold;
};

template <class T>
RANKSIM_PORTABLE T next_momentum(const T& momentum, const T& update, double beta1) {
  return (momentum * beta1) + (update * (1 - beta1));
}

struct Instability {
  static constexpr std::size_t inputs = 4;
  template <class T>
  RANKSIM_PORTABLE One<T> operator()(const T& gradient, const T& row_factor, const T& column_factor,
                                     const T& momentum) const {
    const T update = gradient * row_factor * column_factor;
    const T residual = update - next_momentum(momentum, update, beta1);
    return {(residual * residual) + eps};
  }
  double beta1;
  double eps;
};

/// The new momentum, and the new parameter.
struct Descent {
  static constexpr std::size_t inputs = 7;
  template <class T>
  RANKSIM_PORTABLE Two<T> operator()(const T& gradient, const T& row_factor, const T& column_factor,
                                     const T& momentum, const T& row_confidence,
                                     const T& column_confidence, const T& parameter) const {
    const T next = next_momentum<T>(momentum, gradient * row_factor * column_factor, beta1);
    return {next, (parameter * (1 - (lr * weight_decay))) -
                      (next * row_confidence * column_confidence * lr)};
  }
  double beta1;
  double lr;
  double weight_decay;
};

using Any = std::variant<Quotient, Identity, ShiftedPowers, MeanAndSpread, GradientLine,
                         SampleGradient, PaddedSquare, Blend, RowFactor, ColumnFactor,
                         SquaredUpdate, ClippedFactor, Instability, Descent>;

}  // namespace ranksim::detail::formula
