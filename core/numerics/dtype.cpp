#include <array>
#include <ranksim/dtype.hpp>
#include <ranksim/reduce_op.hpp>

#include "core/numerics/element.hpp"

namespace ranksim {

std::int64_t size_of(DType dtype) {
  return detail::visit_dtype(dtype, []<class T> { return std::int64_t{sizeof(T)}; });
}

bool is_floating_point(DType dtype) {
  return detail::visit_dtype(dtype, []<class T> { return detail::AnyFloat<T>; });
}

std::string_view name_of(DType dtype) {
  static constexpr std::array<std::string_view, 13> names{
      "bool",        "int8",        "uint8",   "int32",    "uint32",  "int64",  "uint64",
      "float8_e4m3", "float8_e5m2", "float16", "bfloat16", "float32", "float64"};
  return names.at(static_cast<std::size_t>(dtype));
}

std::string_view name_of(ReduceOp op) {
  static constexpr std::array<std::string_view, 9> names{
      "sum", "product", "min", "max", "avg", "premul_sum", "band", "bor", "bxor"};
  return names.at(static_cast<std::size_t>(op.kind));
}

}  // namespace ranksim
