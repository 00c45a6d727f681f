#include <ranksim/dtype.hpp>
#include <ranksim/reduce_op.hpp>

#include "core/numerics/reduction.hpp"

namespace ranksim {

std::string_view name_of(DType dtype) {
  return detail::dtype_names.at(static_cast<std::size_t>(dtype));
}

std::string_view name_of(ReduceOp op) {
  return detail::op_names.at(static_cast<std::size_t>(op.kind));
}

}  // namespace ranksim
