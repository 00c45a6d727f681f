#include <cmath>
#include <cstring>
#include <limits>

#include "core/context/rank_context.hpp"
#include "core/numerics/convert.hpp"
#include "core/platform/device.hpp"
#include "core/support/text.hpp"
#include "core/tensor/tensor_state.hpp"
#include "scenarios/language/filling.hpp"
#include "scenarios/language/script.hpp"

namespace ranksim::scenarios {
namespace {

using namespace detail;

/// Whether `actual`, an element of `dtype`, is `expected`: rounded to the dtype, or else within
/// the tolerance. NaN equals NaN here.
bool matches(Scalar actual, Scalar expected, DType dtype, double tolerance) {
  const double have = to_double(actual);
  const double want = to_double(expected);
  if (!std::isfinite(have) || !std::isfinite(want))
    return have == want || (std::isnan(have) && std::isnan(want));
  // A double would round the integers past 2^53.
  static_assert(std::numeric_limits<long double>::digits >= 64);
  const auto exactly = [](Scalar number) {
    return std::visit([](auto value) { return static_cast<long double>(value); }, number.value);
  };
  const bool is_near = is_floating_point(dtype)
                           ? std::abs(have - want) <= tolerance
                           : std::abs(exactly(actual) - exactly(expected)) <= tolerance;
  if (tolerance > 0 && is_near) return true;
  if (dtype == DType::boolean) return have == want;
  // A cast to e4m3 saturates, and 448 must not pass for everything above it.
  constexpr double e4m3_rounding_limit = 464;
  if (dtype == DType::float8_e4m3 && std::abs(want) > e4m3_rounding_limit) return false;
  return can_hold(dtype, expected) &&
         to_scalar(to_element(expected, dtype).bytes.data(), dtype).value == actual.value;
}

struct EqualsStep {
  static constexpr std::int64_t slab_max = 4096;

  struct Misses {
    std::int64_t first = 0;
    std::int64_t count = 0;
  };

  Scalar expected_at(std::int64_t index) const {
    return expected[is_list ? static_cast<std::size_t>(index) : 0];
  }

  /// `matches` is slow, so it sees only one of equal elements, and none that is plainly near
  /// enough.
  void judge(const std::byte* values, DType dtype, Range slab, Misses& misses) const {
    const std::int64_t width = size_of(dtype);
    const auto judge_as_one = [&](std::int64_t index, std::int64_t count) {
      if (matches(to_scalar(values + (index * width), dtype), expected_at(index), dtype, tolerance))
        return;
      if (misses.count == 0) misses.first = index;
      misses.count += count;
    };
    const std::byte* const start = values + (slab.begin * width);
    const auto shifted_bytes = static_cast<std::size_t>((slab.length() - 1) * width);
    if (!is_list && std::memcmp(start, start + width, shifted_bytes) == 0) {
      const bool is_known =
          dtype == known_dtype &&
          std::memcmp(start, known_match.bytes.data(), static_cast<std::size_t>(width)) == 0;
      if (!is_known) judge_as_one(slab.begin, slab.length());
      return;
    }

    const bool has_range =
        !is_list && is_floating_point(dtype) && std::isfinite(tolerance) && tolerance > 0;
    std::vector<double> numbers(has_range ? static_cast<std::size_t>(slab.length()) : 0);
    if (has_range)
      convert(start, dtype, reinterpret_cast<std::byte*>(numbers.data()), DType::float64,
              slab.length());
    const double middle = to_double(expected_at(0));
    for (std::int64_t index = slab.begin; index < slab.end; ++index) {
      const auto place = static_cast<std::size_t>(index - slab.begin);
      if (!has_range || !(std::abs(numbers[place] - middle) <= tolerance)) judge_as_one(index, 1);
    }
  }

  void learn_a_match(DType dtype) {
    if (is_list || !can_hold(dtype, expected_at(0))) return;
    known_match = to_element(expected_at(0), dtype);
    if (matches(to_scalar(known_match.bytes.data(), dtype), expected_at(0), dtype, tolerance))
      known_dtype = dtype;
  }

  void operator()(Frame& frame) const {
    const Tensor& tensor = frame.tensor(symbol, site);
    const std::int64_t count = tensor.numel();
    if (is_list && std::ssize(expected) != count) {
      frame.self->fail(fmt::format("{} has {}, expected {}", quote(symbol.name),
                                   count_of(count, "element"), expected.size()),
                       site);
      return;
    }
    // Another device's values are copied, and a meta tensor is refused.
    const TensorState& state = *Access::state(tensor);
    const bool is_here = &state.device() == &host_device();
    const std::vector<std::byte> copy = is_here ? std::vector<std::byte>() : tensor.to_bytes(site);
    const std::byte* const values = is_here ? state.read(site) : copy.data();

    Misses misses;
    for (std::int64_t first = 0; first < count; first += slab_max)
      judge(values, state.dtype, {first, std::min(count, first + slab_max)}, misses);
    if (misses.count == 0) return;
    const std::int64_t wrong = misses.count;
    std::string message = fmt::format(
        "element {} of {} is {}, expected {}", misses.first, quote(symbol.name),
        format_scalar(to_scalar(values + (misses.first * size_of(state.dtype)), state.dtype)),
        format_scalar(expected_at(misses.first)));
    if (tolerance > 0) message += fmt::format(" within {}", tolerance);
    const std::string whole = fmt::format("{} ({} of {} wrong)", message, wrong, count);
    RankContext::require("check", site)
        .emit(CheckFailed{.message = whole, .site = site, .gist = message});
  }

  Symbol symbol;
  Site site;
  bool is_list;
  std::vector<Scalar> expected{};
  double tolerance = 0;
  /// An element that matches, of the dtype that the tensor is likely to have.
  std::optional<DType> known_dtype{};
  ElementBytes known_match{};
};

Action read_equals(const Fields& fields, Symbol symbol, const StepSource& source) {
  fields.at_most_one_of({"equals", "group"});
  const Value equals = fields.require("equals");
  EqualsStep step{std::move(symbol), source.site, equals.is_list()};
  for (const Value& item : equals.one_or_more())
    step.expected.push_back(item.number("a number, or a flat list of them"));
  if (const auto tolerance = fields.find("tolerance")) {
    step.tolerance = to_double(tolerance->number());
    if (!(step.tolerance >= 0)) tolerance->expected("a number, 0 or more");
  }
  const std::set<DType>& dtypes = source.declarations.tensor_plan.dtypes_of(step.symbol.index);
  if (step.tolerance == 0) {
    for (const Value& item : equals.one_or_more()) require_holdable(item, dtypes);
  }
  if (!dtypes.empty()) step.learn_a_match(*dtypes.begin());
  return step;
}

}  // namespace

Action read_check(const StepSource& source) {
  const Fields fields(source.arguments, {"tensor", "equals", "tolerance", "replicated", "group"});
  Symbol symbol = source.declarations.tensors.find(fields.require("tensor"));
  const auto kind = fields.at_most_one_of({"equals", "replicated"});
  if (!kind) refuse(source.site, "check needs 'equals' or 'replicated: true'");
  if (kind->name() == "equals") return read_equals(fields, std::move(symbol), source);

  if (!kind->flag()) kind->expected("true");
  fields.at_most_one_of({"replicated", "tolerance"});
  if (!source.declarations.checks_divergence)
    refuse(kind->site(), "replicated: nothing would check it, since 'checks' drops divergence");
  return [symbol = std::move(symbol), choice = GroupChoice(fields.find("group"), source),
          site = source.site](Frame& frame) {
    const auto group = choice.on(frame);
    if (!group) return;
    // A view, so that the finding can name the tensor without labelling it for good.
    const Tensor& tensor = frame.tensor(symbol, site);
    Tensor named = tensor.reshape(tensor.shape(), site);
    if (named.label().empty()) named.set_label(symbol.name);
    frame.self->expect_replicated(*group, named, site);
  };
}

}  // namespace ranksim::scenarios
