#pragma once

#include <algorithm>

#include "actions.hpp"
#include "op_rules.hpp"
#include "origins.hpp"
#include "work_log.hpp"

namespace ranksim::gpu {

inline bool is_list_of_tensors(const c10::IValue& value) {
  return value.isTensorList() || value.isOptionalTensorList();
}

template <class Visit>
void each_tensor(const c10::IValue& value, const Visit& visit) {
  const auto one = [&](const c10::IValue& item) {
    if (item.isTensor() && item.toTensor().defined()) visit(item.toTensor());
  };
  one(value);
  if (is_list_of_tensors(value)) std::ranges::for_each(value.toListRef(), one);
}

inline std::vector<at::Tensor> tensors_in(std::span<const c10::IValue> values) {
  std::vector<at::Tensor> tensors;
  for (const c10::IValue& value : values)
    each_tensor(value, [&](const at::Tensor& tensor) { tensors.push_back(tensor); });
  return tensors;
}

/// One op as work on a stream: the bytes that it reads and writes, of GPUs and of pinned memory,
/// and where undefined data among them goes.
class OpWork {
 public:
  struct Use {
    Claim bytes;
    at::Tensor tensor;
    /// Of the argument, or -1 for a result.
    int argument;
    /// The bytes in a row, and then a count and a pitch for each stride. Empty without gaps.
    c10::SmallVector<std::int64_t, 9> gaps;
  };

  OpWork(const OpRules& rules, std::span<const c10::IValue> arguments);

  /// The tensors that it has made.
  void add_results(std::span<const c10::IValue> results);
  std::span<const Use> uses() const { return uses_; }
  std::vector<Claim> claims() const;
  /// They point into this. A result with gaps is left out, since those hold other values.
  c10::SmallVector<TypedBytes, 4> typed_bytes() const;

  /// `action` is 0 unless it is yet to be computed. A copy `is_async` if the host does not wait.
  void log_on(c10::Stream stream, std::int64_t action, bool is_async) const;
  /// Of an op that `is_a_gpus`, only the part that the host does.
  void log_on_host(bool is_a_gpus = false) const;

 private:
  void add(const at::Tensor& tensor, int argument, bool is_write);
  bool is_by_the_host(const Use& use) const;
  /// Those of the host, those of the GPU, or all.
  void append_uses(Words& words, std::optional<bool> by_the_host) const;
  void append_flows(Words& words) const;

  const OpRules& rules_;
  std::span<const c10::IValue> arguments_;
  c10::SmallVector<Use, 4> uses_;
};

/// For memory that has just been allocated.
void log_undefined(const c10::Storage& storage);

}  // namespace ranksim::gpu
