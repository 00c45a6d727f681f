#include "scenarios/language/holdable.hpp"

#include <algorithm>

#include "core/model/quantity.hpp"
#include "core/numerics/convert.hpp"
#include "core/support/text.hpp"

namespace ranksim::scenarios {
namespace {

using namespace detail;

[[noreturn]] void refuse_number(Value value, std::string_view number, DType dtype) {
  const bool is_signed = dtype == DType::int8 || dtype == DType::int32 || dtype == DType::int64;
  const auto bits = static_cast<unsigned>(dtype == DType::boolean ? 1 : 8 * size_of(dtype));
  const std::uint64_t high = UINT64_MAX >> (64 - bits + (is_signed ? 1 : 0));
  refuse(value.site(), "{}: {} cannot hold {}; it has the whole numbers from {} to {}",
         value.name(), name_of(dtype), shorten(number, 80),
         is_signed ? -static_cast<std::int64_t>(high) - 1 : 0, high);
}

}  // namespace

void require_holdable(Value number, const std::set<DType>& dtypes) {
  const Scalar scalar = number.number();
  const auto holds = [&](DType dtype) {
    if (is_floating_point(dtype)) return true;
    if (dtype == DType::boolean) return to_double(scalar) == 0 || to_double(scalar) == 1;
    // A double may have rounded digits off.
    const bool is_exact = !std::holds_alternative<double>(scalar.value) ||
                          parse_signed(number.text()) || parse_unsigned(number.text());
    return is_exact && can_hold(dtype, scalar);
  };
  if (std::ranges::none_of(dtypes, holds)) refuse_number(number, number.text(), *dtypes.begin());
}

void require_holdable_rank(Value value, std::int64_t highest, const std::set<DType>& dtypes) {
  if (std::ranges::none_of(dtypes, [&](DType dtype) { return can_hold(dtype, highest); }))
    refuse_number(value, fmt::format("the rank {}", highest), *dtypes.begin());
}

}  // namespace ranksim::scenarios
