#include "core/algorithms/intake.hpp"

#include <algorithm>

#include "core/support/assert.hpp"

namespace ranksim::detail {

void Intake::take(std::byte* memory, std::span<const std::byte> arrived) const {
  if (mode == Mode::store) {
    std::ranges::copy(arrived, memory);
    return;
  }
  RANKSIM_ASSERT(reduction != nullptr && std::ssize(arrived) % size_of(reduction->dtype()) == 0);
  const std::int64_t count = std::ssize(arrived) / size_of(reduction->dtype());
  if (mode == Mode::fold) {
    reduction->fold(memory, memory, arrived.data(), count);
  } else {
    reduction->merge(memory, memory, arrived.data(), count);
  }
}

}  // namespace ranksim::detail
