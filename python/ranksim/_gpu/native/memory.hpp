#pragma once

#include <c10/core/Allocator.h>
#include <c10/core/ScalarType.h>
#include <c10/core/Storage.h>

#include <memory>

namespace ranksim::gpu {

/// A block of a GPU's memory, or of pinned memory. Holding one keeps its bytes, even once the
/// program has freed it.
struct Allocation {
  std::int64_t offset_of(const void* data) const {
    return static_cast<const char*>(data) - static_cast<const char*>(host.data());
  }

  /// For so many of its bytes, in a row.
  void note_write(std::int64_t size, bool are_made_up);

  c10::Storage host;
  /// In the work log. It is never 0.
  std::int64_t number;
  bool is_pinned;
  /// It has addresses, but takes no memory. What is written there is lost, and it reads as zeros.
  bool is_blank;
  /// Some of its values were never computed, or follow from such.
  bool is_made_up = is_blank;
};

bool is_shapes_only();
/// Whether a GPU's tensor of so many bytes gets memory that is not blank.
bool keeps_values(c10::ScalarType dtype, std::int64_t size);
/// On the current GPU, and filled with zeros. Throws OutOfMemoryError.
c10::DataPtr allocate_for(c10::ScalarType dtype, std::int64_t size);

/// While it lives, the thread's `device_allocator` takes its blocks to be for this dtype, and not
/// for floats.
class ElementsOf {
 public:
  explicit ElementsOf(c10::ScalarType dtype);
  ElementsOf(const ElementsOf&) = delete;
  ElementsOf& operator=(const ElementsOf&) = delete;
  ~ElementsOf();

 private:
  c10::ScalarType outer_;
};

/// The one that the program has at that address. Null for any other memory.
std::shared_ptr<Allocation> allocation_at(const void* data);

/// Host memory that counts against the current GPU, and bears its name.
c10::Allocator* device_allocator();
c10::Allocator* pinned_allocator();
bool is_pinned(const void* data);

/// New memory holds zeros, as it mostly does on a GPU. The host's leftovers would differ from run
/// to run.
void clear(void* data, std::size_t size);

/// The memory of a CPU storage as that of a GPU. It keeps the storage alive, which nobody may
/// resize afterwards. Throws OutOfMemoryError.
c10::DataPtr adopt(c10::Storage host, c10::Device device);

/// While it lives, the thread's CPU kernels may not ask for more at once than the GPU has in all.
/// So a tensor that could never fit is refused before the host has filled it.
class KernelAllocations {
 public:
  explicit KernelAllocations(c10::Device device);
  KernelAllocations(const KernelAllocations&) = delete;
  KernelAllocations& operator=(const KernelAllocations&) = delete;
  ~KernelAllocations();

  static bool is_in_a_kernel();

 private:
  int outer_index_;
};

void install_memory();

}  // namespace ranksim::gpu
