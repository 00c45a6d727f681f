#pragma once

#include <cstddef>

namespace ranksim::detail {

inline constexpr std::size_t huge_page_size = std::size_t{2} << 20U;

/// Asks Linux for huge pages wherever one fits in this memory. They take far fewer page faults to
/// fill, and far fewer TLB misses to use.
void prefer_huge_pages(void* memory, std::size_t size);

}  // namespace ranksim::detail
