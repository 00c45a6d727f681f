#include "core/support/huge_pages.hpp"

#include <sys/mman.h>

#include <memory>

namespace ranksim::detail {

void prefer_huge_pages(void* memory, std::size_t size) {
  if (std::align(huge_page_size, huge_page_size, memory, size) != nullptr)
    madvise(memory, size - (size % huge_page_size), MADV_HUGEPAGE);
}

}  // namespace ranksim::detail
