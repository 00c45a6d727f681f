#include "op_call.hpp"

#include <ATen/Context.h>
#include <ATen/EmptyTensor.h>
#include <c10/core/DeviceGuard.h>

#include <optional>
#include <span>

#include "devices.hpp"
#include "generator.hpp"
#include "memory.hpp"
#include "twins.hpp"

namespace ranksim::gpu {
namespace {

using at::Tensor;
using c10::DispatchKey;
using c10::IValue;

/// From a tensor's first byte to its last. `_native.py` has its twin.
struct Access {
  const void* begin;
  std::int64_t size;
  bool is_write;
};

using Observer = void (*)(const char* op, int device, std::int64_t stream, const Access* accesses,
                          int count);
Observer observer = nullptr;

bool is_list_of_tensors(const IValue& value) {
  return value.isTensorList() || value.isOptionalTensorList();
}

template <class Visit>
void each_tensor(const IValue& value, const Visit& visit) {
  const auto one = [&](const IValue& item) {
    if (item.isTensor() && item.toTensor().defined()) visit(item.toTensor());
  };
  one(value);
  if (is_list_of_tensors(value)) std::ranges::for_each(value.toListRef(), one);
}

template <class Change>
void change_tensors(std::span<IValue> values, const Change& change) {
  const auto changed = [&](const IValue& item) {
    return item.isTensor() && item.toTensor().defined() ? IValue(change(item.toTensor())) : item;
  };
  for (IValue& value : values) {
    if (value.isTensor()) value = changed(value);
    if (!is_list_of_tensors(value)) continue;
    const c10::impl::GenericList list = value.toList().copy();
    for (std::size_t index = 0; index < list.size(); ++index)
      list.set(index, changed(list.get(index)));
    value = list;
  }
}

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
    const std::vector<IValue> arguments =
        observer == nullptr ? std::vector<IValue>() : std::vector(values().begin(), values().end());

    Twins twins(device);
    change_tensors(values(), [&](const Tensor& real) { return twins.lend(real); });
    compute(device);
    twins.settle();
    change_tensors(values(), [&](const Tensor& result) { return twins.take(result); });
    if (!rules_.fills_results && !is_sparse_) {
      const c10::Storage& made = values()[0].toTensor().storage();
      clear(made.mutable_data(), made.nbytes());
    }
    if (observer != nullptr) report(arguments, device);
  }

 private:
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

  void compute(c10::Device device) {
    const c10::impl::ExcludeDispatchKeyGuard no_autocast(c10::autocast_dispatch_keyset);
    const KernelAllocations bounded(device);
    std::optional<DefaultDraws> draws;
    const bool drops_nothing =
        rules_.dropout_index && values()[*rules_.dropout_index].toDouble() == 0;
    if (rules_.is_random && !drops_nothing) {
      const auto taker = std::ranges::find(rules_.arguments, true, &ArgumentRules::is_generator);
      if (taker == rules_.arguments.end()) {
        draws.emplace(draw_from(default_generator(device)));
      } else {
        IValue& given = values()[taker - rules_.arguments.begin()];
        given = draw_from(given.isGenerator() ? given.toGenerator() : default_generator(device));
      }
    }
    const std::optional<c10::ScalarType> half = rules_.is_widened ? half_of_floats() : std::nullopt;
    if (half) cast_floats(c10::kFloat);
    op_.redispatchBoxed(c10::DispatchKeySet(kernel_key()), &stack_);
    if (half) cast_floats(*half);
  }

  DispatchKey kernel_key() const {
    if (rules_.has_stand_in) return stand_in_key;
    return is_sparse_ ? DispatchKey::SparseCPU : DispatchKey::CPU;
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

  /// The dtype of all of its floats, if that has 16 bits.
  std::optional<c10::ScalarType> half_of_floats() const {
    const c10::ScalarType dtype = values()[0].toTensor().scalar_type();
    bool is_half = !is_sparse_ && (dtype == c10::kHalf || dtype == c10::kBFloat16);
    for (const IValue& value : values()) {
      each_tensor(value, [&](const Tensor& each) {
        is_half &= !each.is_floating_point() || each.scalar_type() == dtype;
      });
    }
    return is_half ? std::optional(dtype) : std::nullopt;
  }

  void cast_floats(c10::ScalarType dtype) {
    change_tensors(values(), [&](const Tensor& each) {
      return each.is_floating_point() ? each.to(dtype) : each;
    });
  }

  void report(const std::vector<IValue>& arguments, c10::Device device) const {
    std::vector<Access> accesses;
    const auto note_dense = [&](const Tensor& tensor, bool is_write) {
      if (tensor.numel() == 0 || tensor._is_zerotensor()) return;
      const std::size_t size =
          at::detail::computeStorageNbytes(tensor.sizes(), tensor.strides(), tensor.itemsize());
      accesses.push_back({tensor.const_data_ptr(), static_cast<std::int64_t>(size), is_write});
    };
    const auto note = [&](const IValue& value, bool is_write) {
      each_tensor(value, [&](const Tensor& tensor) {
        if (tensor.is_sparse()) note_dense(tensor._indices(), is_write);
        note_dense(tensor.is_sparse() ? tensor._values() : tensor, is_write);
      });
    };
    for (std::size_t index = 0; index < arguments.size(); ++index) {
      if (rules_.arguments[index].is_read) note(arguments[index], false);
      if (rules_.arguments[index].is_written) note(arguments[index], true);
    }
    const std::vector<c10::Argument>& results = op_.schema().returns();
    for (std::size_t index = 0; index < results.size(); ++index) {
      if (rules_.fills_results && results[index].alias_info() == nullptr)
        note(values()[index], true);
    }
    observer(c10::toString(op_.operator_name()).c_str(), device.index(),
             current_stream(device).id(), accesses.data(), static_cast<int>(accesses.size()));
  }

  const c10::OperatorHandle& op_;
  const OpRules& rules_;
  c10::Stack& stack_;
  std::size_t first_;
  bool is_sparse_;
};

}  // namespace

void run_op(const c10::OperatorHandle& op, const OpRules& rules, bool is_sparse,
            c10::Stack& stack) {
  OpCall(op, rules, is_sparse, stack).run();
}

RANKSIM_FOR_PYTHON void ranksim_observe(Observer given) { observer = given; }

}  // namespace ranksim::gpu
