#pragma once

#include <ATen/core/dispatch/Dispatcher.h>

#include <vector>

namespace ranksim::gpu {

/// Python registers here its stand-ins for kernels that the CPU lacks. They get CPU tensors.
inline constexpr c10::DispatchKey stand_in_key = c10::DispatchKey::PrivateUse3;

struct ArgumentRules {
  bool is_read = true;
  bool is_written = false;
  /// It may be on another device than the op.
  bool may_be_elsewhere = false;
  bool is_generator = false;
};

/// What a GPU does with one op. Most of it follows from the op's schema.
struct OpRules {
  explicit OpRules(const c10::OperatorHandle& op);

  std::vector<ArgumentRules> arguments;
  /// False for `empty` and its kin.
  bool fills_results = true;
  bool is_random = false;
  bool is_pointwise = false;
  bool has_stand_in = false;
  /// A product of matrices, or a convolution. On a GPU it takes no integers, and sums halves in
  /// float32, which most processors would do a hundred times as slowly.
  bool is_product = false;
};

/// Whether the op only makes a view, or changes a tensor's shape or storage. The CPU's kernels for
/// those do not ask where the memory is, and must see the real storage.
bool touches_no_values(const c10::FunctionSchema& schema);

/// Whether the op has one kernel for all devices, which asks for the device inside.
bool chooses_by_device(const c10::OperatorName& name);

}  // namespace ranksim::gpu
