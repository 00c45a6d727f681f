#include "op_call.hpp"

#include <ATen/Context.h>
#include <c10/core/DeviceGuard.h>

#include <optional>
#include <span>

#include "cpu_kernel.hpp"
#include "deferral.hpp"
#include "devices.hpp"
#include "memory.hpp"
#include "op_work.hpp"
#include "shapes_call.hpp"
#include "twins.hpp"

namespace ranksim::gpu {
namespace {

using at::Tensor;

using c10::IValue;

class OpCall {
 public:
  OpCall(const c10::OperatorHandle& op, const OpRules& rules, bool is_sparse, c10::Stack& stack)
      : op_(op),
        rules_(rules),
        stack_(stack),
        first_(stack.size() - rules.arguments.size()),
        is_sparse_(is_sparse) {}

  void run() {
    const c10::Device device = find_device();
    check_devices(device);
    check_as_cudas_kernel();
    const c10::DeviceGuard on_device(device);
    const c10::Stream stream = current_stream(device);
    const std::vector<IValue> arguments(values().begin(), values().end());
    const CpuKernel kernel(op_, rules_, is_sparse_, device, arguments);
    const std::optional<HostWait> wait = host_wait();
    // A copy between two GPUs comes between the work of both.
    const std::optional<c10::Stream> other = other_stream(device);
    if (other) make_wait(stream, *other);

    const auto on_values = [&] { compute(kernel, arguments, stream, wait.has_value()); };
    if (is_shapes_only()) {
      shapes_call_.emplace(op_, rules_, is_sparse_, arguments, stack_);
      shapes_call_->run(on_values, stream, wait.has_value());
    } else {
      on_values();
    }
    finish(stream, other, wait);
  }

 private:
  void compute(const CpuKernel& kernel, const std::vector<IValue>& arguments, c10::Stream stream,
               bool host_waits) {
    if (!has_its_values(arguments, stream, !host_waits && !is_sparse_ && rules_.can_be_deferred)) {
      if (std::function<void()> deed = defer(kernel, stack_, first_)) {
        const OpWork work = work_of(arguments);
        if (shapes_call_) deed = shapes_call_->following_made_up(std::move(deed), work);
        work.log_on(stream, add_action(work.claims(), std::move(deed)), true);
        return;
      }
      block_host(HostWait::values, word_for(stream));
    }

    const bool works_in_place = std::ranges::any_of(
        rules_.arguments,
        [](const ArgumentRules& each) { return each.is_read && each.is_written; });
    const Origin overwritten = works_in_place && !shapes_call_
                                   ? origin_of_overwritten(OpWork(rules_, arguments).typed_bytes())
                                   : Origin{};
    Twins twins(kernel.device());
    change_tensors(values(), [&](const Tensor& real) { return twins.lend(real); });
    kernel.run(stack_, first_);
    twins.settle();
    change_tensors(values(), [&](const Tensor& result) { return twins.take(result); });
    if (!rules_.fills_results) {
      if (is_sparse_) return;
      const c10::Storage& made = values()[0].toTensor().storage();
      clear(made.mutable_data(), made.nbytes());
      log_undefined(made);
      return;
    }
    const OpWork work = work_of(arguments);
    work.log_on(stream, 0, !host_waits);
    if (shapes_call_) {
      shapes_call_->note_computed(work);
    } else {
      follow_non_finite(op_.schema().name().c_str(), work.typed_bytes(), overwritten);
    }
  }

  /// The arguments, and once the kernel has run, the results.
  std::span<IValue> values() const { return std::span(stack_).subspan(first_); }

  /// Also points an argument that names the device at the CPU.
  c10::Device find_device() {
    std::optional<c10::Device> found;
    for (IValue& value : values()) {
      if (value.isDevice() && value.toDevice().is_cuda()) {
        if (!found) found = device_at(value.toDevice().index());
        value = c10::Device(c10::kCPU);
      }
      each_tensor(value, [&](const Tensor& tensor) {
        if (!found && tensor.is_cuda()) found = tensor.device();
      });
    }
    return found ? *found : device_at();
  }

  /// PyTorch's own checks are in the CUDA kernels that this replaces.
  void check_devices(c10::Device device) const {
    for (std::size_t index = 0; index < rules_.arguments.size(); ++index) {
      const ArgumentRules& argument = rules_.arguments[index];
      each_tensor(values()[index], [&](const Tensor& tensor) {
        const bool is_number = tensor.is_cpu() && tensor.dim() == 0 && !argument.is_written;
        using enum ArgumentRules::Leeway;
        const auto needed = is_number ? cpu_number : tensor.is_cpu() ? cpu : anywhere;
        if (tensor.device() == device || argument.leeway >= needed) return;
        TORCH_CHECK(
            !rules_.is_pointwise,
            "Expected all tensors to be on the same device, but found at least two devices, ",
            device, " and ", tensor.device(), "!");
        TORCH_CHECK(false, "Expected all tensors to be on the same device, but got ",
                    op_.schema().arguments()[index].name(), " is on ", tensor.device(),
                    ", different from other tensors on ", device,
                    " (when checking the arguments of ", op_.schema().name(), ")");
      });
    }
  }

  /// As PyTorch takes `x[mask] = number`, for which it need not count the mask's elements.
  bool is_a_masked_fill() const {
    if (!rules_.arguments[0].is_written || !values()[3].isBool() || values()[3].toBool())
      return false;
    int indices = 0;
    bool is_a_mask = false;
    each_tensor(values()[1], [&](const Tensor& index) {
      ++indices;
      is_a_mask = index.is_cuda() && index.element_size() == 1;
    });
    const Tensor& value = values()[2].toTensor();
    return indices == 1 && is_a_mask && value.is_cpu() && value.numel() == 1;
  }

  /// How CUDA's host would wait for the op, if at all.
  std::optional<HostWait> host_wait() const {
    bool synchronizes = rules_.needs_values(values());
    if (rules_.takes_indices && !is_a_masked_fill()) {
      each_tensor(values()[1], [&](const Tensor& index) {
        synchronizes |= (index.is_cpu() && index.dim() > 0) || index.element_size() == 1;
      });
    }
    if (synchronizes) return HostWait::stream;
    if (!rules_.is_copy || is_sparse_) return std::nullopt;
    const Tensor& target = values()[0].toTensor();
    if (target.is_cuda() && values()[1].toTensor().is_cuda()) return std::nullopt;
    if (!values()[2].toBool()) return HostWait::stream;
    // CUDA may or may not wait for a copy into pageable memory, which is filled on return.
    const bool is_pageable = target.is_cpu() && !is_pinned(target.storage().data());
    return is_pageable ? std::optional(HostWait::values) : std::nullopt;
  }

  std::optional<c10::Stream> other_stream(c10::Device device) const {
    if (!rules_.is_copy) return std::nullopt;
    const c10::Device source = values()[1].toTensor().device();
    return source.is_cuda() && source != device ? std::optional(current_stream(source))
                                                : std::nullopt;
  }

  /// Lets the stream catch up with the op, if it needs a call's results. That may take for ever
  /// where the call's peers wait for this host, so an op that `may_defer` soon gives up.
  bool has_its_values(const std::vector<IValue>& arguments, c10::Stream stream,
                      bool may_defer) const {
    if (!has_actions() || std::ranges::none_of(OpWork(rules_, arguments).claims(), is_claimed))
      return true;
    if (may_defer) return count_deferred_ops() == 0 && ask("stall", word_for(stream)) != 0;
    block_host(HostWait::values, word_for(stream));
    return true;
  }

  /// Once the stack has the results.
  OpWork work_of(const std::vector<IValue>& arguments) const {
    OpWork work(rules_, arguments);
    work.add_results(values());
    return work;
  }

  void finish(c10::Stream stream, std::optional<c10::Stream> other,
              std::optional<HostWait> wait) const {
    // The emulator blocks a host whose stream is full, which bounds what deferred ops hold.
    constexpr int deferred_max = 1024;
    if (other) make_wait(*other, stream);
    if (wait) block_host(*wait, word_for(stream));
    if (shapes_call_) shapes_call_->tell_of_reads();
    if (count_deferred_ops() > deferred_max) ask("flush");
    flush_long_log();
  }

  void check_as_cudas_kernel() const {
    const std::string& name = op_.schema().name();
    if (rules_.is_nondeterministic) at::globalContext().alertNotDeterministic(name);
    if (!rules_.refuses_integers && !rules_.refuses_mixed_dtypes) return;
    const c10::ScalarType dtype = values()[0].toTensor().scalar_type();
    TORCH_CHECK_NOT_IMPLEMENTED(!rules_.refuses_integers || !c10::isIntegralType(dtype, true), name,
                                " is not implemented for '", dtype, "' on CUDA");
    for (const IValue& value : rules_.refuses_mixed_dtypes ? values() : std::span<IValue>()) {
      each_tensor(value, [&](const Tensor& each) {
        TORCH_CHECK(each.scalar_type() == dtype, "expected scalar type ", dtype, " but found ",
                    each.scalar_type());
      });
    }
  }

  const c10::OperatorHandle& op_;
  const OpRules& rules_;
  c10::Stack& stack_;
  std::size_t first_;
  bool is_sparse_;
  std::optional<ShapesCall> shapes_call_;
};

}  // namespace

void run_op(const c10::OperatorHandle& op, const OpRules& rules, bool is_sparse,
            c10::Stack& stack) {
  OpCall(op, rules, is_sparse, stack).run();
}

}  // namespace ranksim::gpu
