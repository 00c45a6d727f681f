#pragma once

#include <utility>

#include "core/kernels/kernel.hpp"
#include "real/gpu/tasks/element_tasks.hpp"

// One axis of a kernel's box is dealt out to *lanes*, and a thread takes a *strip*: every element
// of one lane. Neighbouring threads read neighbouring memory, and none needs another's result.
namespace ranksim::real {

/// An operand, as a strip walks it.
struct Walk {
  RANKSIM_PORTABLE std::int64_t first_index(const detail::Box& place) const {
    return (place[0] * strides[0]) + (place[1] * strides[1]) + (place[2] * strides[2]);
  }

  /// One branch for all of them lets the loads overlap.
  template <std::size_t Count>
  RANKSIM_PORTABLE std::array<double, Count> load(std::int64_t index) const {
    std::array<double, Count> values;
    const auto widen_each = [&](const auto* elements, auto widen) {
      for (std::size_t each = 0; each < Count; ++each, index += step)
        values[each] = widen(elements[index]);
    };
    if (dtype == DType::float32) {
      widen_each(elements_at<float>(data), [](float value) { return value; });
    } else if (dtype == DType::float64) {
      widen_each(elements_at<double>(data), [](double value) { return value; });
    } else if (dtype == DType::bfloat16) {
      widen_each(elements_at<std::uint16_t>(data),
                 [](std::uint32_t bits) { return std::bit_cast<float>(bits << 16U); });
    } else {
      widen_each(elements_at<std::uint16_t>(data),
                 [](std::uint16_t bits) { return of_half(bits); });
    }
    return values;
  }

  RANKSIM_PORTABLE void store(std::int64_t index, double value) const {
    if (dtype == DType::float32) {
      elements_at<float>(data)[index] = static_cast<float>(value);
    } else if (dtype == DType::float64) {
      elements_at<double>(data)[index] = value;
    } else if (dtype == DType::bfloat16) {
      elements_at<detail::BFloat16>(data)[index] = detail::BFloat16::round(value);
    } else {
      elements_at<detail::Float16>(data)[index] = detail::Float16::round(value);
    }
  }

  /// It is exact either way, and in software too slow to keep up with memory.
  RANKSIM_PORTABLE static float of_half(std::uint16_t bits) {
#ifdef __CUDA_ARCH__
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
    return value;
#else
    return detail::Float16{bits}.widen();
#endif
  }

  std::byte* data;
  DType dtype;
  detail::Box strides;
  /// From one element of a strip to the next.
  std::int64_t step;
};

struct Strips {
  /// The kernel's box, with the number of lanes along the axis.
  detail::Box places;
  std::size_t axis;
  std::int64_t length;
  std::array<Walk, detail::Kernel::inputs_max> inputs;
  std::array<Walk, detail::Kernel::outputs_max> outputs;
};

/// If it `Sums`, a strip writes one sum for each output, at its own place.
template <class Formula, bool Sums>
struct StripTask {
  static constexpr std::size_t inputs = Formula::inputs;
  /// How many elements of the first input, which is the large one, are on their way at once.
  static constexpr std::size_t batch = Sums && inputs <= 2 ? 8 : 2;

  template <std::size_t... Input>
  RANKSIM_PORTABLE auto results_of(const std::array<double, inputs>& values,
                                   std::index_sequence<Input...>) const {
    return formula(values[Input]...);
  }

  /// One thread's way along one strip.
  struct Walker {
    using Results =
        decltype(std::declval<StripTask>().results_of({}, std::make_index_sequence<inputs>()));
    static constexpr std::size_t outputs = std::tuple_size_v<Results>;

    template <std::size_t Count>
    RANKSIM_PORTABLE void take(const StripTask& task, std::int64_t turn) {
      const auto firsts =
          task.strips.inputs[0].load<Count>(reading[0] + (turn * task.strips.inputs[0].step));
      RANKSIM_UNROLL
      for (std::size_t each = 0; each < Count; ++each, ++turn) {
        values[0] = firsts[each];
        RANKSIM_UNROLL
        for (std::size_t input = 1; input < inputs; ++input) {
          const Walk& walk = task.strips.inputs[input];
          if (walk.step != 0) values[input] = walk.load<1>(reading[input] + (turn * walk.step))[0];
        }
        const Results results = task.results_of(values, std::make_index_sequence<inputs>());
        RANKSIM_UNROLL
        for (std::size_t output = 0; output < outputs; ++output) {
          const Walk& walk = task.strips.outputs[output];
          totals[output] += results[output];
          if (!Sums) walk.store(writing[output] + (turn * walk.step), results[output]);
        }
      }
    }

    std::array<std::int64_t, inputs> reading;
    std::array<std::int64_t, outputs> writing;
    std::array<double, inputs> values;
    Results totals;
  };

  RANKSIM_PORTABLE void walk_strip(const detail::Box& place) const {
    const std::int64_t lanes = strips.places[strips.axis];
    const std::int64_t lane =
        strips.axis == 1 ? place[1] : (strips.axis == 0 ? place[0] : place[2]);
    const std::int64_t turns = (strips.length - lane + lanes - 1) / lanes;
    Walker walker{};
    RANKSIM_UNROLL
    for (std::size_t input = 0; input < inputs; ++input) {
      walker.reading[input] = strips.inputs[input].first_index(place);
      if (input > 0 && turns > 0)
        walker.values[input] = strips.inputs[input].load<1>(walker.reading[input])[0];
    }
    RANKSIM_UNROLL
    for (std::size_t output = 0; output < Walker::outputs; ++output)
      walker.writing[output] = strips.outputs[output].first_index(place);

    std::int64_t turn = 0;
    RANKSIM_NO_UNROLL
    for (; turn + std::int64_t{batch} <= turns; turn += std::int64_t{batch})
      walker.template take<batch>(*this, turn);
    RANKSIM_NO_UNROLL
    for (; turn < turns; ++turn) walker.template take<1>(*this, turn);

    RANKSIM_UNROLL
    for (std::size_t output = 0; output < Walker::outputs; ++output) {
      if (Sums) strips.outputs[output].store(walker.writing[output], walker.totals[output]);
    }
  }

  RANKSIM_PORTABLE void operator()(Thread thread) const {
    const detail::Box& places = strips.places;
    RANKSIM_NO_UNROLL
    for (std::int64_t at = thread.index; at < detail::volume(places); at += thread.count)
      walk_strip({at / places[2] / places[1], at / places[2] % places[1], at % places[2]});
  }

  Formula formula;
  Strips strips;
};

}  // namespace ranksim::real
