#include <c10/core/DeviceGuard.h>

#include <mutex>
#include <unordered_map>
#include <unordered_set>

#include "actions.hpp"
#include "devices.hpp"
#include "memory.hpp"
#include "op_call.hpp"
#include "op_work.hpp"

namespace ranksim::gpu {
namespace {

using c10::DispatchKey;
using c10::DispatchKeySet;
using c10::KernelFunction;
using c10::OperatorHandle;
using c10::Stack;

bool is_sparse(DispatchKeySet keys) { return keys.has(DispatchKey::Sparse); }

const c10::IValue& first_argument(const OperatorHandle& op, const Stack& stack) {
  return stack[stack.size() - op.schema().arguments().size()];
}

/// Its rules are worked out on first use, since most ops never have one.
class OnTwins final : public c10::OperatorKernel {
 public:
  void operator()(const OperatorHandle& op, DispatchKeySet keys, Stack* stack) {
    std::call_once(once_, [&] { rules_.emplace(op); });
    run_op(op, *rules_, is_sparse(keys), *stack);
  }

 private:
  std::once_flag once_;
  std::optional<OpRules> rules_;
};

/// For an op that touches no values itself, or is made of other ops.
void on_real_tensors(const OperatorHandle& op, DispatchKeySet keys, Stack* stack) {
  const c10::IValue& first = first_argument(op, *stack);
  const c10::OptionalDeviceGuard on_device(first.isTensor() && first.toTensor().is_cuda()
                                               ? std::optional(first.toTensor().device())
                                               : std::nullopt);
  const c10::Storage resized =
      op.schema().name() == "aten::resize_" && first.toTensor().has_storage()
          ? first.toTensor().storage()
          : c10::Storage();
  const bool was_empty = resized && resized.nbytes() == 0;
  // Growing copies the values.
  if (resized && has_actions()) await_values(resized);
  const auto before = resized && is_shapes_only() ? allocation_at(resized.data()) : nullptr;
  const ElementsOf elements(resized ? first.toTensor().scalar_type() : c10::kFloat);
  op.redispatchBoxed(DispatchKeySet(is_sparse(keys) ? DispatchKey::SparseCPU : DispatchKey::CPU),
                     stack);
  if (was_empty && resized.nbytes() > 0) log_undefined(resized);
  if (const auto after = before ? allocation_at(resized.data()) : nullptr; after != before)
    after->note_write(0, before->is_made_up);
}

[[noreturn]] void refuse(const OperatorHandle& op, DispatchKeySet, Stack*) {
  TORCH_CHECK_NOT_IMPLEMENTED(false, op.operator_name(),
                              " has a kernel for CUDA alone, and virtual GPUs run CPU kernels; use "
                              "PyTorch's ordinary ops under ranksim");
}

/// For ops that were defined after ours were registered.
void fall_back(const OperatorHandle& op, DispatchKeySet keys, Stack* stack) {
  if (!op.hasKernelForDispatchKey(is_sparse(keys) ? DispatchKey::SparseCPU : DispatchKey::CPU))
    refuse(op, keys, stack);
  // A deferred op needs its rules later.
  static auto& known = *new std::unordered_map<c10::OperatorName, OpRules>;
  static auto& lock = *new std::mutex;
  std::unique_lock held(lock);
  const OpRules& rules = known.try_emplace(op.operator_name(), op).first->second;
  held.unlock();
  run_op(op, rules, is_sparse(keys), *stack);
}

void record_stream(const OperatorHandle&, DispatchKeySet, Stack* stack) {
  const c10::Stream stream = torch::jit::pop(*stack).toStream();
  device_guard().recordDataPtrOnStream(torch::jit::pop(*stack).toTensor().storage().data_ptr(),
                                       stream);
}

/// `set_()`, whose CPU kernel would give the tensor a storage on the CPU.
void set_to_nothing(const OperatorHandle&, DispatchKeySet, Stack* stack) {
  const at::Tensor& tensor = stack->back().toTensor();
  const c10::DeviceGuard on_device(tensor.device());
  tensor.set_(c10::Storage({}, 0, device_allocator(), true), 0, {0}, {});
}

bool is_composite(const OperatorHandle& op) {
  return op.hasKernelForDispatchKey(DispatchKey::CompositeExplicitAutograd) ||
         op.hasKernelForDispatchKey(DispatchKey::CompositeExplicitAutogradNonFunctional) ||
         op.hasKernelForDispatchKey(DispatchKey::CompositeImplicitAutograd);
}

std::optional<KernelFunction> kernel_for(const OperatorHandle& op, DispatchKey cuda,
                                         DispatchKey cpu) {
  const c10::OperatorName& name = op.operator_name();
  if (cuda == DispatchKey::CUDA && name.name == "aten::record_stream")
    return KernelFunction::makeFromBoxedFunction<record_stream>();
  if (cuda == DispatchKey::CUDA && name == c10::OperatorName("aten::set_", ""))
    return KernelFunction::makeFromBoxedFunction<set_to_nothing>();
  const bool has_other_kernel =
      cuda == DispatchKey::CUDA &&
      (op.hasKernelForDispatchKey(stand_in_key) || chooses_by_device(name));
  if (op.hasKernelForDispatchKey(cpu) || has_other_kernel) {
    if (touches_no_values(op.schema()))
      return KernelFunction::makeFromBoxedFunction<on_real_tensors>();
    return KernelFunction::makeFromBoxedFunctor(std::make_unique<OnTwins>());
  }
  // Outside PyTorch's own ops, a CUDA kernel may well be Python that uses those.
  if (!op.hasKernelForDispatchKey(cuda) || name.getNamespace() != "aten") return std::nullopt;
  return is_composite(op) ? KernelFunction::makeFromBoxedFunction<on_real_tensors>()
                          : KernelFunction::makeFromBoxedFunction<refuse>();
}

class Silence final : public c10::WarningHandler {
 public:
  void process(const c10::Warning&) override {}
};

}  // namespace

/// Registers a CUDA kernel for each op that needs one and has none of ours yet. A fallback alone
/// would lose to composite kernels, and to those of a CUDA build.
RANKSIM_FOR_PYTHON void ranksim_install_kernels() {
  static auto& kept = *new std::vector<c10::RegistrationHandleRAII>;
  static auto& seen = *new std::unordered_set<c10::OperatorName>;
  // Of the kernels that ours replace.
  Silence silence;
  const c10::WarningUtils::WarningHandlerGuard quietly(&silence);
  auto& dispatcher = c10::Dispatcher::singleton();
  for (const DispatchKey key : {DispatchKey::CUDA, DispatchKey::SparseCUDA}) {
    if (dispatcher.hasBackendFallbackForDispatchKey(key)) continue;
    kept.push_back(dispatcher.registerFallback(
        key, KernelFunction::makeFromBoxedFunction<fall_back>(), "ranksim"));
  }
  for (const c10::OperatorName& name : dispatcher.getAllOpNames()) {
    const std::optional<OperatorHandle> op = dispatcher.findSchema(name);
    // Those of c10d look up a backend by their tensors' device.
    if (!op || name.getNamespace() == "c10d" || !seen.insert(name).second) continue;
    for (const auto& [cuda, cpu] : {std::pair(DispatchKey::CUDA, DispatchKey::CPU),
                                    std::pair(DispatchKey::SparseCUDA, DispatchKey::SparseCPU)}) {
      if (auto kernel = kernel_for(*op, cuda, cpu))
        kept.push_back(dispatcher.registerImpl(name, cuda, *std::move(kernel), {}, {}, "ranksim"));
    }
  }
}

}  // namespace ranksim::gpu
