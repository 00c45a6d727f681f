#include "op_work.hpp"

#include <ATen/SparseTensorImpl.h>

#include "devices.hpp"
#include "pinned_uses.hpp"

namespace ranksim::gpu {
namespace {

/// The twin of the emulator's DataFlow::Kind.
enum class FlowKind : std::int64_t { by_element, from_any, from_some, decided_on, copied_to_host };

bool follows_undefined_data = true;

bool lie_alike(const at::Tensor& one, const at::Tensor& other) {
  return (one.is_contiguous() && other.is_contiguous() && one.numel() == other.numel()) ||
         (one.sizes() == other.sizes() && one.strides() == other.strides());
}

bool is_set(const c10::IValue& value) {
  return value.isBool() ? value.toBool() : value.isTensor() && value.toTensor().defined();
}

}  // namespace

OpWork::OpWork(const OpRules& rules, std::span<const c10::IValue> arguments)
    : rules_(rules), arguments_(arguments) {
  for (std::size_t index = 0; index < rules.arguments.size(); ++index) {
    const ArgumentRules& argument = rules.arguments[index];
    const bool is_written =
        argument.is_written && (!argument.written_if || is_set(arguments[*argument.written_if]));
    each_tensor(arguments[index], [&](const at::Tensor& tensor) {
      if (argument.is_read) add(tensor, static_cast<int>(index), false);
      if (is_written) add(tensor, static_cast<int>(index), true);
    });
  }
}

void OpWork::add_results(std::span<const c10::IValue> results) {
  for (std::size_t index = 0; index < results.size(); ++index) {
    if (rules_.makes_result[index])
      each_tensor(results[index], [&](const at::Tensor& tensor) { add(tensor, -1, true); });
  }
}

// NOLINTNEXTLINE(misc-no-recursion): a sparse tensor's parts are dense
void OpWork::add(const at::Tensor& tensor, int argument, bool is_write) {
  if (tensor.is_sparse()) {
    const auto& parts = *static_cast<at::SparseTensorImpl*>(tensor.unsafeGetTensorImpl());
    add(parts.indices(), argument, is_write);
    add(parts.values(), argument, is_write);
    return;
  }
  if (tensor.numel() == 0 || !tensor.has_storage() || tensor._is_zerotensor()) return;
  const void* const start = tensor.storage().data_ptr().get();
  std::shared_ptr<Allocation> allocation = allocation_at(start);
  if (!allocation) return;

  const auto width = static_cast<std::int64_t>(tensor.itemsize());
  const std::int64_t begin = allocation->offset_of(start) + (tensor.storage_offset() * width);
  Use& use =
      uses_.emplace_back(Use{{std::move(allocation), begin, 0, is_write}, tensor, argument, {}});
  if (tensor.is_non_overlapping_and_dense()) {
    use.bytes.end = begin + (tensor.numel() * width);
    return;
  }
  use.bytes.has_gaps = true;
  c10::SmallVector<std::pair<std::int64_t, std::int64_t>, 6> steps;
  for (std::int64_t dim = 0; dim < tensor.dim(); ++dim) {
    if (tensor.size(dim) > 1 && tensor.stride(dim) > 0)
      steps.emplace_back(tensor.stride(dim) * width, tensor.size(dim));
  }
  std::ranges::sort(steps);
  // The log has room for so many. Any more count as if their innermost gaps were used too.
  constexpr std::ptrdiff_t strides_max = 4;

  std::int64_t length = width;
  for (auto step = steps.begin(); step != steps.end(); ++step) {
    const auto [pitch, count] = *step;
    if (use.gaps.empty() && pitch > length && steps.end() - step <= strides_max)
      use.gaps = {length};
    if (!use.gaps.empty()) use.gaps.append({count, pitch});
    length += pitch * (count - 1);
  }
  use.bytes.end = begin + length;
}

std::vector<Claim> OpWork::claims() const {
  std::vector<Claim> claims;
  for (const Use& use : uses_) claims.push_back(use.bytes);
  return claims;
}

c10::SmallVector<TypedBytes, 4> OpWork::typed_bytes() const {
  c10::SmallVector<TypedBytes, 4> all;
  for (const Use& use : uses_) {
    if (use.bytes.is_write && !use.gaps.empty()) continue;
    const bool is_overwritten = use.argument >= 0 && rules_.arguments[use.argument].is_written;
    all.push_back({&use.bytes, use.tensor.scalar_type(), is_overwritten});
  }
  return all;
}

// CUDA's host reads an op's numbers and indices itself, and converts what it cannot copy as it is.
bool OpWork::is_by_the_host(const Use& use) const {
  if (!use.bytes.allocation->is_pinned || use.bytes.is_write) return false;
  return !rules_.is_copy || !use.gaps.empty() ||
         use.tensor.scalar_type() != arguments_[0].toTensor().scalar_type();
}

void OpWork::append_uses(Words& words, std::optional<bool> by_the_host) const {
  const std::size_t count_at = words.size();
  words.push_back(0);
  for (const Use& use : uses_) {
    if (by_the_host && *by_the_host != is_by_the_host(use)) continue;
    const auto& [bytes, tensor, argument, gaps] = use;
    ++words[count_at];
    words.append({bytes.allocation->number, bytes.begin, bytes.end, bytes.is_write ? 1 : 0,
                  gaps.empty() ? 0 : gaps.front(), std::ssize(gaps) / 2});
    if (!gaps.empty()) words.append(gaps.begin() + 1, gaps.end());
  }
}

// Only where it is sure. An op that might leave undefined elements out, or confine them to a part
// of its result, defines that result.
void OpWork::append_flows(Words& words) const {
  using Spread = OpRules::Spread;
  const std::size_t count_at = words.size();
  words.push_back(0);
  const auto append = [&](FlowKind kind, const Use& from, const Claim* to) {
    ++words[count_at];
    words.append({static_cast<std::int64_t>(kind), from.bytes.allocation->number, from.bytes.begin,
                  from.bytes.end, to != nullptr ? to->allocation->number : 0,
                  to != nullptr ? to->begin : 0, to != nullptr ? to->end : 0,
                  from.gaps.empty() ? 0 : 1});
  };
  const bool leaves_the_gpu =
      rules_.is_copy && arguments_[0].toTensor().is_cpu() && !is_running(Code::moves_parameters);
  const bool joins_rows = rules_.spread == Spread::joined && arguments_[1].toInt() == 0;
  std::int64_t joined = 0;
  for (const Use& from : uses_) {
    if (from.bytes.is_write || !rules_.arguments[from.argument].spreads) continue;
    if (leaves_the_gpu) append(FlowKind::copied_to_host, from, nullptr);
    const bool is_a_mask = rules_.arguments[from.argument].selects_by(from.tensor);
    if (rules_.spread == Spread::decided_on || is_a_mask)
      append(FlowKind::decided_on, from, nullptr);
    for (const Use& to : uses_) {
      if (!to.bytes.is_write || to.bytes.allocation->is_pinned || !to.gaps.empty()) continue;
      if (rules_.spread == Spread::by_element) {
        append(lie_alike(from.tensor, to.tensor) ? FlowKind::by_element : FlowKind::from_some, from,
               &to.bytes);
      } else if (rules_.spread == Spread::mixed) {
        append(to.tensor.numel() == 1 ? FlowKind::from_any : FlowKind::from_some, from, &to.bytes);
      } else if (rules_.spread == Spread::picked) {
        if (rules_.arguments[from.argument].is_principal)
          append(FlowKind::from_some, from, &to.bytes);
        break;
      } else if (joins_rows && to.tensor.is_contiguous()) {
        Claim part = to.bytes;
        part.begin += joined;
        joined += from.tensor.numel() * static_cast<std::int64_t>(to.tensor.itemsize());
        part.end = to.bytes.begin + joined;
        append(from.tensor.is_contiguous() ? FlowKind::by_element : FlowKind::from_some, from,
               &part);
      }
    }
  }
}

void OpWork::log_on(c10::Stream stream, std::int64_t action, bool is_async) const {
  // A launch, and the bytes at the speed of an H100's memory. Arithmetic is free.
  constexpr std::int64_t launch_nanoseconds = 2000;
  constexpr std::int64_t bytes_per_nanosecond = 3000;
  std::int64_t bytes = 0;
  for (const Use& use : uses_) {
    bytes +=
        std::min(use.bytes.end - use.bytes.begin, static_cast<std::int64_t>(use.tensor.nbytes()));
    if (use.bytes.allocation->is_pinned && is_async)
      watch_pinned(use.bytes.allocation->number, stream);
  }
  if (std::ranges::any_of(uses_, [&](const Use& use) { return is_by_the_host(use); }))
    log_on_host(true);
  const Site site = current_site();
  Words words{word_for(stream),
              rules_.name,
              site.file,
              site.line,
              launch_nanoseconds + (bytes / bytes_per_nanosecond),
              action};
  append_uses(words, false);
  append_flows(words);
  log(LogEntry::kernel, words);
}

void OpWork::log_on_host(bool is_a_gpus) const {
  const Site site = current_site();
  Words words{rules_.name, site.file, site.line};
  append_uses(words, is_a_gpus ? std::optional(true) : std::nullopt);
  log(LogEntry::host_use, words);
}

void log_undefined(const c10::Storage& storage) {
  const std::shared_ptr<Allocation> allocation = allocation_at(storage.data());
  if (!allocation || !follows_undefined_data) return;
  const Site site = current_site();
  log(LogEntry::undefined,
      {allocation->number, 0, static_cast<std::int64_t>(storage.nbytes()), site.file, site.line});
}

/// For what the host does with pinned memory, other than by an op.
RANKSIM_FOR_PYTHON void ranksim_use_on_host(const char* name, const void* data, std::int64_t size,
                                            bool is_write) {
  const std::shared_ptr<Allocation> allocation = allocation_at(data);
  if (!allocation || !allocation->is_pinned) return;
  const Site site = current_site();
  const std::int64_t begin = allocation->offset_of(data);
  log(LogEntry::host_use, {number_of_text(name), site.file, site.line, 1, allocation->number, begin,
                           begin + size, is_write ? 1 : 0, 0, 0});
}

RANKSIM_FOR_PYTHON void ranksim_follow_undefined_data(bool follows) {
  follows_undefined_data = follows;
}

}  // namespace ranksim::gpu
