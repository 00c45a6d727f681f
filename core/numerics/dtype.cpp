#include <ranksim/dtype.hpp>
#include <ranksim/reduce_op.hpp>

#include "core/numerics/element.hpp"
#include "core/numerics/reduction.hpp"

namespace ranksim {

std::int64_t size_of(DType dtype) {
  return detail::visit_dtype(dtype, []<class T> { return std::int64_t{sizeof(T)}; });
}

bool is_floating_point(DType dtype) {
  return detail::visit_dtype(dtype, []<class T> { return detail::AnyFloat<T>; });
}

std::string_view name_of(DType dtype) {
  return detail::dtype_names.at(static_cast<std::size_t>(dtype));
}

std::string_view name_of(ReduceOp op) {
  return detail::op_names.at(static_cast<std::size_t>(op.kind));
}

}  // namespace ranksim
