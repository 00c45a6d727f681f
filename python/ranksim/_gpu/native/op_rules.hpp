#pragma once

#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/record_function.h>

#include <optional>
#include <span>
#include <vector>

namespace ranksim::gpu {

/// Python registers here its stand-ins for kernels that the CPU lacks. They get CPU tensors.
inline constexpr c10::DispatchKey stand_in_key = c10::DispatchKey::PrivateUse3;

struct ArgumentRules {
  /// Whether the values of `given` decide the size of the op's result.
  bool selects_by(const at::Tensor& given) const { return selects && given.itemsize() == 1; }

  bool is_read = true;
  bool is_written = false;
  /// Of the argument that must be true, or be given, for it to be written.
  std::optional<std::size_t> written_if{};
  /// Where it may be, other than on the op's GPU.
  enum class Leeway { none, cpu_number, cpu, anywhere } leeway = Leeway::cpu_number;
  bool is_generator = false;
  /// Whether its undefined elements are sure to matter, in an op that spreads them.
  bool spreads = true;
  /// Its values go into the result, as those of an index or a statistic need not.
  bool is_principal = false;
  /// As a mask, it gives the result its size.
  bool selects = false;
};

/// What a GPU does with one op. Most of it follows from the op's schema.
struct OpRules {
  explicit OpRules(const c10::OperatorHandle& op);

  /// Whether CUDA's kernel would synchronize its stream for these, to learn a value or a size.
  bool needs_values(std::span<const c10::IValue> given) const {
    return synchronizes && (!size_index || given[*size_index].isNone());
  }

  /// How the elements of its results follow from those of its arguments.
  /// Under `picked`, all of the first result follows from some of each `is_principal` argument.
  enum class Spread { unknown, by_element, mixed, picked, joined, decided_on };

  /// What its indices pick from its first argument: as a loss's targets, the index of `gather`
  /// or of an embedding, or those in brackets do.
  enum class Indexing { none, classes, along_a_dim, by_dim };

  /// Its name's number in the work log.
  std::int64_t name;
  std::vector<ArgumentRules> arguments;
  /// For each result: whether it is new memory that the op writes.
  std::vector<bool> makes_result;
  Spread spread = Spread::unknown;
  Indexing indexing = Indexing::none;
  bool is_copy = false;
  /// CUDA's kernel synchronizes its stream, to learn a value or a size.
  bool synchronizes = false;
  /// Of the argument that tells it that size instead.
  std::optional<std::size_t> size_index;
  /// It does so only for indices that are on the CPU, or are masks.
  bool takes_indices = false;
  /// False for `empty` and its kin.
  bool fills_results = true;
  /// Its results are all tensors, and a trial on other values is sure to give their shapes.
  bool can_be_deferred = false;
  /// It is `all`.
  bool asks_of_all = false;
  bool asserts = false;
  /// The values of its first argument, or its indices if sparse, give its result's entries.
  bool finds_entries = false;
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

/// The op that the CPU is about to run, unless that is made of others, or looks only at shapes.
std::optional<c10::OperatorHandle> op_on_values(const at::RecordFunction& call);

/// Whether the op has one kernel for all devices, which asks for the device inside.
bool chooses_by_device(const c10::OperatorName& name);

}  // namespace ranksim::gpu
