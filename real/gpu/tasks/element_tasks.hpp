#pragma once

#include <cstring>

#include "core/kernels/elementwise.hpp"

// A task is all that a kernel does: a value that each of its threads calls. Threads share nothing
// and never wait for each other, so a CPU can run them one after the other.
namespace ranksim::real {

struct Thread {
  std::int64_t index;
  std::int64_t count;
};

template <class T>
RANKSIM_PORTABLE T* elements_at(std::byte* memory) {
  return reinterpret_cast<T*>(memory);
}

template <class T>
RANKSIM_PORTABLE T element_in(const detail::ElementBytes& bytes) {
  T element;
  std::memcpy(&element, bytes.bytes.data(), sizeof element);
  return element;
}

struct CastTask {
  RANKSIM_PORTABLE void operator()(Thread thread) const {
    detail::visit_dtype(from, [&]<class From>() { cast_from<From>(thread); });
  }

  template <class From>
  RANKSIM_PORTABLE void cast_from(Thread thread) const {
    detail::visit_dtype(to, [&]<class To>() {
      for (std::int64_t at = thread.index; at < count; at += thread.count)
        elements_at<To>(target)[at] = detail::cast<To>(elements_at<From>(source)[at]);
    });
  }

  std::byte* target;
  DType to;
  std::byte* source;
  DType from;
  std::int64_t count;
};

struct FillTask {
  RANKSIM_PORTABLE void operator()(Thread thread) const {
    detail::visit_dtype(dtype, [&]<class T>() {
      for (std::int64_t at = thread.index; at < count; at += thread.count)
        elements_at<T>(target)[at] = element_in<T>(element);
    });
  }

  std::byte* target;
  DType dtype;
  std::int64_t count;
  detail::ElementBytes element;
};

struct ApplyTask {
  RANKSIM_PORTABLE void operator()(Thread thread) const {
    detail::visit_dtype(dtype, [&]<class T>() {
      using Computed = detail::Computed<T>;
      for (std::int64_t at = thread.index; at < count; at += thread.count) {
        const Computed other = operand == nullptr
                                   ? element_in<Computed>(scalar)
                                   : detail::cast<Computed>(elements_at<T>(operand)[at]);
        elements_at<T>(target)[at] = detail::applied(op, elements_at<T>(target)[at], other);
      }
    });
  }

  detail::Elementwise op;
  std::byte* target;
  DType dtype;
  std::int64_t count;
  /// If it is null, the scalar stands in.
  std::byte* operand;
  detail::ElementBytes scalar;
};

/// Ends a reduction that NCCL has only summed: it divides by `divisor`, or if that is 0 multiplies
/// by `factor`.
struct RescaleTask {
  RANKSIM_PORTABLE void operator()(Thread thread) const {
    detail::visit_dtype(dtype, [&]<class T>() {
      if constexpr (detail::AnyFloat<T>) {
        for (std::int64_t at = thread.index; at < count; at += thread.count) {
          T& element = elements_at<T>(target)[at];
          element = divisor == 0 ? detail::nccl::multiply(element, element_in<T>(factor))
                                 : detail::nccl::divide(element, divisor);
        }
      }
    });
  }

  std::byte* target;
  DType dtype;
  std::int64_t count;
  detail::ElementBytes factor;
  int divisor;
};

struct RowsTask {
  /// Rows are copied in words if all of their bounds allow it.
  RANKSIM_PORTABLE bool has_words() const {
    const auto bounds =
        reinterpret_cast<std::uintptr_t>(target) | reinterpret_cast<std::uintptr_t>(source) |
        static_cast<std::uintptr_t>(rows.bytes) | static_cast<std::uintptr_t>(rows.target_pitch) |
        static_cast<std::uintptr_t>(rows.source_pitch);
    return bounds % sizeof(std::uint32_t) == 0;
  }

  RANKSIM_PORTABLE void operator()(Thread thread) const {
    has_words() ? copy<std::uint32_t>(thread) : copy<std::uint8_t>(thread);
  }

  template <class Unit>
  RANKSIM_PORTABLE void copy(Thread thread) const {
    const std::int64_t per_row = rows.bytes / static_cast<std::int64_t>(sizeof(Unit));
    for (std::int64_t at = thread.index; at < rows.count * per_row; at += thread.count) {
      const std::int64_t row = at / per_row;
      elements_at<Unit>(target + (row * rows.target_pitch))[at % per_row] =
          elements_at<Unit>(source + (row * rows.source_pitch))[at % per_row];
    }
  }

  std::byte* target;
  std::byte* source;
  detail::Rows rows;
};

}  // namespace ranksim::real
