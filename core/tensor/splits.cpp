
#include "core/support/text.hpp"
#include "core/tensor/tensor_state.hpp"

namespace ranksim {
namespace detail {
namespace {

void require_splits_cover(std::int64_t rows, std::span<const std::int64_t> splits, int parts,
                          Caller caller, std::string_view role) {
  if (std::ssize(splits) != parts) {
    caller.reject("expected {} for {}, one for each rank, got {}", count_of(parts, "split"), role,
                  splits.size());
  }
  std::int64_t total = 0;
  for (const std::int64_t split : splits) {
    if (split < 0) caller.reject("expected splits of 0 or more for {}, got {}", role, split);
    if (__builtin_add_overflow(total, split, &total)) {
      caller.reject("expected splits that add up to the {} of {}, but {} overflows 64 bits",
                    count_of(rows, "row"), role, format_list(splits));
    }
  }
  if (total != rows) {
    caller.reject("expected splits that add up to the {} of {}, but {} adds up to {}",
                  count_of(rows, "row"), role, format_list(splits), total);
  }
}

}  // namespace

SplitOffsets split_rows(const Shape& shape, std::span<const std::int64_t> splits, int parts,
                        Caller caller, std::string_view role) {
  if (parts < 1) caller.reject("expected 1 part or more, got {}", parts);
  if (shape.empty()) caller.reject("expected {} to have rows, got a 0-D tensor", role);
  const std::int64_t rows = shape[0];
  const std::int64_t count = element_count(shape, DType::uint8, caller);
  if (!splits.empty()) {
    require_splits_cover(rows, splits, parts, caller, role);
  } else if (rows % parts != 0) {
    caller.reject("without splits, expected the rows of {} to divide by {}, got {}", role, parts,
                  count_of(rows, "row"));
  }

  const std::int64_t row_length = rows == 0 ? 0 : count / rows;
  SplitOffsets result;
  std::int64_t offset = 0;
  for (std::size_t part = 0; part < static_cast<std::size_t>(parts); ++part) {
    result.offsets.push_back(offset);
    result.lengths.push_back(row_length * (splits.empty() ? rows / parts : splits[part]));
    offset += result.lengths.back();
  }
  return result;
}

}  // namespace detail

SplitOffsets split_offsets(const Shape& shape, const std::vector<std::int64_t>& splits, int parts,
                           Site site) {
  return detail::split_rows(shape, splits, parts, {"split_offsets", site}, "the tensor");
}

}  // namespace ranksim
