#include "shapes.hpp"

#include <ATen/EmptyTensor.h>
#include <ATen/PythonTorchFunctionTLS.h>
#include <c10/core/DefaultDtype.h>
#include <c10/util/ScopeExit.h>

#include <bit>
#include <mutex>
#include <unordered_map>

#include "cpu_kernel.hpp"
#include "devices.hpp"

namespace ranksim::gpu {
namespace {

/// All that a meta kernel could look at.
class Signature {
 public:
  Signature(const OpRules& rules, std::span<const c10::IValue> arguments)
      : is_pointwise_(rules.is_pointwise) {
    words_.append({reinterpret_cast<std::intptr_t>(&rules),
                   static_cast<std::int64_t>(c10::get_default_dtype_as_scalartype())});
    for (const c10::IValue& value : arguments) add(value);
  }

  std::string text() const {
    return {reinterpret_cast<const char*>(words_.data()), words_.size_in_bytes()};
  }

 private:
  enum Kind : std::int64_t { nothing, tensor, integer, real, truth, list, other };

  // NOLINTNEXTLINE(misc-no-recursion): as deep as the op's lists
  void add(const c10::IValue& value) {
    if (value.isTensor() && value.toTensor().defined()) {
      const at::Tensor& each = value.toTensor();
      words_.append({tensor, static_cast<std::int64_t>(each.scalar_type()), each.dim(),
                     each.unsafeGetTensorImpl()->is_wrapped_number() ? 2 : int{each.is_cpu()}});
      words_.append(each.sizes().begin(), each.sizes().end());
      words_.append(each.strides().begin(), each.strides().end());
    } else if (value.isInt()) {
      words_.append({integer, value.toInt()});
    } else if (value.isDouble()) {
      // An optimizer's factors differ at each step.
      words_.append({real, is_pointwise_ ? 0 : std::bit_cast<std::int64_t>(value.toDouble())});
    } else if (value.isBool()) {
      words_.append({truth, value.toBool() ? 1 : 0});
    } else if (value.isList()) {
      words_.append({list, std::ssize(value.toListRef())});
      for (const c10::IValue& item : value.toListRef()) add(item);
    } else if (value.isNone() || value.isTensor() || value.isDevice() || value.isGenerator()) {
      words_.push_back(nothing);
    } else {
      const std::string spelling = c10::str(value);
      words_.append({other, std::ssize(spelling)});
      words_.append(spelling.begin(), spelling.end());
    }
  }

  bool is_pointwise_;
  Words words_;
};

at::Tensor meta_like(const at::Tensor& like) {
  return at::detail::empty_strided_meta(like.sizes(), like.strides(), like.scalar_type());
}

void run_meta_kernel(const c10::OperatorHandle& op, const OpRules& rules, c10::Stack& stack) {
  // Many are written in Python, and the program's modes must not see the ops within them.
  const c10::impl::ExcludeDispatchKeyGuard unseen(c10::autocast_dispatch_keyset | c10::python_ks);
  using Functions = at::impl::PythonTorchFunctionTLS;
  const auto restore = c10::make_scope_exit(
      [before = Functions::get_disabled_state()] { Functions::set_disabled_state(before); });
  Functions::set_disabled_state(at::impl::TorchFunctionDisabledState::ALL_DISABLED);
  const KernelAllocations as_a_kernel(device_at());
  op.redispatchBoxed(
      c10::DispatchKeySet(rules.has_stand_in ? stand_in_key : c10::DispatchKey::Meta), &stack);
}

std::int64_t storage_bytes_of(const at::Tensor& meta) {
  return static_cast<std::int64_t>(
      at::detail::computeStorageNbytes(meta.sizes(), meta.strides(), meta.itemsize()));
}

at::Tensor cuda_tensor_like(const at::Tensor& meta, c10::Storage storage) {
  at::Tensor made = at::detail::make_tensor<c10::TensorImpl>(
      std::move(storage), c10::DispatchKeySet(c10::DispatchKey::CUDA), meta.dtype());
  made.unsafeGetTensorImpl()->set_sizes_and_strides(meta.sizes(), meta.strides());
  return made;
}

at::Tensor allocate_like(const at::Tensor& meta) {
  const std::int64_t size = storage_bytes_of(meta);
  return cuda_tensor_like(meta, c10::Storage({}, size, allocate_for(meta.scalar_type(), size),
                                             device_allocator(), true));
}

/// `meta` is a view of the meta tensor that stood for `real`.
at::Tensor view_like(const at::Tensor& meta, const at::Tensor& real) {
  at::Tensor view = cuda_tensor_like(meta, real.storage());
  const std::int64_t start = real.storage_offset() * real.element_size() / meta.element_size();
  view.unsafeGetTensorImpl()->set_storage_offset(start + meta.storage_offset());
  return view;
}

}  // namespace

Shapes::Shapes(const c10::OperatorHandle& op, const OpRules& rules,
               std::span<const c10::IValue> arguments)
    : values_(arguments.begin(), arguments.end()) {
  for (c10::IValue& value : values_) {
    if (value.isDevice()) value = c10::Device(c10::kMeta);
    if (value.isGenerator()) value = c10::IValue();
  }
  change_tensors(values_, [](const at::Tensor& real) {
    return real.unsafeGetTensorImpl()->is_wrapped_number() ? real : meta_like(real);
  });
  const std::vector<at::Tensor> reals = tensors_in(arguments);
  const std::vector<at::Tensor> twins = tensors_in(values_);
  // The meta kernels of products take any dtypes.
  TORCH_CHECK(!rules.refuses_integers || rules.has_stand_in ||
              std::ranges::all_of(reals, [&](const at::Tensor& each) {
                return !each.is_floating_point() || each.dtype() == reals.front().dtype();
              }));
  run_meta_kernel(op, rules, values_);

  for (std::size_t index = 0; index < twins.size(); ++index) {
    if (twins[index].sizes() != reals[index].sizes()) resized_.push_back({twins[index], index});
  }
  for (std::size_t index = 0; index < values_.size(); ++index) {
    each_tensor(values_[index], [&](const at::Tensor& result) {
      TORCH_CHECK(result.layout() == c10::kStrided);
      const bool is_declared = op.schema().returns()[index].alias_info() != nullptr;
      // PyTorch's own meta kernels may return a view where its real ones do not, while other
      // libraries, such as FSDP, return views that their schemas do not declare.
      if (!is_declared && op.operator_name().getNamespace() == "aten") {
        results_.push_back({result.is_non_overlapping_and_dense() ? result : result.contiguous()});
        return;
      }
      results_.push_back({result});
      for (std::size_t place = 0; place < twins.size(); ++place) {
        if (!twins[place].is_alias_of(result)) continue;
        results_.back() = {result, place, !twins[place].is_same(result)};
      }
      TORCH_CHECK(results_.back().argument || !is_declared);
    });
  }
}

std::shared_ptr<const Shapes> Shapes::of(const c10::OperatorHandle& op, const OpRules& rules,
                                         std::span<const c10::IValue> arguments) {
  constexpr std::size_t known_max = 1 << 13;
  static auto& known = *new std::unordered_map<std::string, std::shared_ptr<const Shapes>>;
  static auto& lock = *new std::mutex;
  std::string signature = Signature(rules, arguments).text();
  if (const std::scoped_lock held(lock); known.contains(signature)) return known[signature];

  std::shared_ptr<const Shapes> shapes;
  try {
    shapes = std::make_shared<const Shapes>(op, rules, arguments);
  } catch (const std::exception&) {
    forget_pythons_error();
  }
  // Freeing a tensor may take Python's lock, so it waits until this one is released.
  std::remove_reference_t<decltype(known)> forgotten;
  const std::scoped_lock held(lock);
  if (known.size() >= known_max) forgotten.swap(known);
  return known.try_emplace(std::move(signature), shapes).first->second;
}

bool Shapes::has_large_result() const {
  const auto is_large = [](const Result& each) {
    return !keeps_values(each.meta.scalar_type(), storage_bytes_of(each.meta));
  };
  return std::ranges::any_of(resized_, is_large) ||
         std::ranges::any_of(results_,
                             [&](const Result& each) { return !each.argument && is_large(each); });
}

c10::Stack Shapes::make_results(std::span<const c10::IValue> arguments) const {
  const std::vector<at::Tensor> reals = tensors_in(arguments);
  for (const Result& each : resized_) {
    const at::Tensor& meta = each.meta;
    const at::Tensor& real = reals[*each.argument];
    real.resize_(meta.sizes());
    real.unsafeGetTensorImpl()->set_sizes_and_strides(meta.sizes(), meta.strides());
  }
  c10::Stack values = values_;
  auto next = results_.begin();
  change_tensors(values, [&](const at::Tensor&) {
    const auto& [meta, argument, is_view] = *next++;
    if (!argument) return allocate_like(meta);
    return is_view ? view_like(meta, reals[*argument]) : reals[*argument];
  });
  return values;
}

}  // namespace ranksim::gpu
