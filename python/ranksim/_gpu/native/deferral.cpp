#include "deferral.hpp"

#include <ATen/ThreadLocalState.h>
#include <ATen/ops/empty.h>

#include "twins.hpp"

namespace ranksim::gpu {
namespace {

/// CPU tensors that stay valid whatever the program does next. CUDA takes its own copy of what is
/// in pageable memory.
std::optional<c10::Stack> lasting_arguments(std::span<const c10::IValue> arguments) {
  c10::Stack lasting(arguments.begin(), arguments.end());
  bool can_last = true;
  change_tensors(lasting, [&](const at::Tensor& real) {
    // One of Python's numbers. A copy would count as a tensor of float64 when dtypes are promoted.
    if (real.unsafeGetTensorImpl()->is_wrapped_number()) return real;
    if (real.numel() == 0) return at::empty(real.sizes(), real.options().device(c10::kCPU));
    const void* const data = real.has_storage() ? real.storage().data() : nullptr;
    const std::shared_ptr<Allocation> allocation = allocation_at(data);
    if (allocation && allocation->offset_of(data) == 0) return on_host(real, allocation->host);
    can_last &= real.is_cpu() && !allocation;
    return can_last ? real.clone() : real;
  });
  return can_last ? std::optional(std::move(lasting)) : std::nullopt;
}

}  // namespace

// The shapes come from a trial on what the inputs hold now, with copies of those that it writes.
std::function<void()> defer(const CpuKernel& kernel, c10::Stack& stack, std::size_t first) {
  const std::span<const c10::IValue> arguments = std::span(stack).subspan(first);
  std::optional<c10::Stack> lasting;
  c10::Stack trial;
  std::vector<at::Tensor> written;
  std::vector<at::Tensor> copies;
  try {
    const KernelAllocations as_a_kernel(kernel.device());
    lasting = lasting_arguments(arguments);
    if (!lasting) return {};
    trial = *lasting;
    for (std::size_t index = 0; index < arguments.size(); ++index) {
      if (!kernel.rules().arguments[index].is_written) continue;
      std::ranges::copy(tensors_in(arguments.subspan(index, 1)), std::back_inserter(written));
      change_tensors(std::span(trial).subspan(index, 1),
                     [&](const at::Tensor& each) { return copies.emplace_back(each.clone()); });
    }
    kernel.run(trial, 0);
  } catch (const c10::Error&) {
    return {};
  }
  const auto sizes_of = [](const at::Tensor& tensor) { return tensor.sizes(); };
  if (!std::ranges::equal(written, copies, {}, sizes_of, sizes_of)) return {};

  const auto copy_that_is = [&](const at::Tensor& result) {
    return std::ranges::find_if(copies,
                                [&](const at::Tensor& each) { return each.is_same(result); });
  };
  // Undefined for a result that is one of the arguments.
  std::vector<at::Tensor> outputs = tensors_in(trial);
  for (at::Tensor& output : outputs) {
    if (copy_that_is(output) != copies.end()) {
      output.reset();
    } else if (output.is_sparse() ||
               std::ranges::any_of(tensors_in(*lasting), [&](const at::Tensor& each) {
                 return each.is_alias_of(output);
               })) {
      return {};
    }
  }
  Twins twins(kernel.device());
  change_tensors(trial, [&](const at::Tensor& result) {
    const auto copy = copy_that_is(result);
    return copy == copies.end() ? twins.take(result) : written[copy - copies.begin()];
  });
  stack.resize(first);
  stack.insert(stack.end(), trial.begin(), trial.end());

  return [kernel, lasting = *std::move(lasting), outputs, state = at::ThreadLocalState()] {
    const at::ThreadLocalStateGuard as_then(state);
    const KernelAllocations as_a_kernel(kernel.device());
    c10::Stack values = lasting;
    kernel.run(values, 0);
    const std::vector<at::Tensor> results = tensors_in(values);
    for (std::size_t index = 0; index < outputs.size(); ++index) {
      if (outputs[index].defined()) outputs[index].copy_(results.at(index));
    }
  };
}

}  // namespace ranksim::gpu
