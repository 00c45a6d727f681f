#pragma once

#include <ATen/core/dispatch/Dispatcher.h>

#include <optional>
#include <vector>

namespace ranksim::gpu {

/// Python registers here its stand-ins for kernels that the CPU lacks. They get CPU tensors.
inline constexpr c10::DispatchKey stand_in_key = c10::DispatchKey::PrivateUse3;

struct ArgumentRules {
  bool is_read = true;
  bool is_written = false;
  /// Where it may be, other than on the op's GPU.
  enum class Leeway { none, cpu_number, cpu, anywhere } leeway = Leeway::cpu_number;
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
  /// It computes 16-bit floats in float32, as CUDA's kernel does. The CPU's would round each step
  /// of a sum, refuse them, or take a hundred times as long.
  bool is_widened = false;
  // Where CUDA's kernel is stricter than the CPU's.
  bool refuses_integers = false;
  bool refuses_mixed_dtypes = false;
  bool is_nondeterministic = false;
  /// Of the argument that makes it draw no random numbers if it is 0.
  std::optional<std::size_t> dropout_index;
};

/// Whether the op only makes a view, or changes a tensor's shape or storage. The CPU's kernels for
/// those do not ask where the memory is, and must see the real storage.
bool touches_no_values(const c10::FunctionSchema& schema);

/// Whether the op has one kernel for all devices, which asks for the device inside.
bool chooses_by_device(const c10::OperatorName& name);

}  // namespace ranksim::gpu
