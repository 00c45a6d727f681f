#include "core/algorithms/intake.hpp"

#include <algorithm>

namespace ranksim::detail {

void Intake::take(std::byte* memory, std::span<const std::byte> arrived) const {
  if (mode == Mode::store) {
    std::ranges::copy(arrived, memory);
    return;
  }
  const std::int64_t count = std::ssize(arrived) / size_of(reduction->dtype());
  if (mode == Mode::fold) {
    reduction->fold(memory, memory, arrived.data(), count);
  } else {
    reduction->merge(memory, memory, arrived.data(), count);
  }
}

}  // namespace ranksim::detail
