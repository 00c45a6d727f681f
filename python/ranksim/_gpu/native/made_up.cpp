#include "made_up.hpp"

#include <mutex>
#include <set>

#include "devices.hpp"
#include "twins.hpp"

namespace ranksim::gpu {
namespace {

bool is_made_up(const at::Tensor& tensor) {
  const at::Tensor& dense = tensor.is_sparse() ? tensor._values() : tensor;
  const auto allocation = dense.has_storage() ? allocation_at(dense.storage().data()) : nullptr;
  return allocation && allocation->is_made_up;
}

/// Only a line's first is told, and only then is it put into words.
template <class Describe>
void tell_of_reading(Site site, bool is_printed, const Describe& describe) {
  static auto& told = *new std::set<std::pair<std::int64_t, std::int64_t>>;
  static auto& lock = *new std::mutex;
  if (const std::scoped_lock held(lock); !told.emplace(site.file, site.line).second) return;
  const std::string what = is_printed ? "printed a tensor" : describe();
  log(LogEntry::made_up, {number_of_text(what), site.file, site.line});
  // The program may loop for ever on that value.
  hasten_log();
}

std::string name_of(const c10::OperatorHandle& op) {
  return op.schema().name().substr(op.schema().name().rfind(':') + 1);
}

std::string spell_number(const c10::Scalar& number) {
  if (number.isBoolean()) return number.toBool() ? "True" : "False";
  if (number.isComplex()) return c10::str(number.toComplexDouble());
  return number.isFloatingPoint() ? c10::str(number.toDouble()) : c10::str(number.toLong());
}

std::string spell_values(const at::Tensor& twin) {
  constexpr std::int64_t shown_max = 4;
  const KernelAllocations as_a_kernel(device_at());
  if (twin.dim() == 0) return spell_number(twin.item());
  std::string text = "[";
  for (std::int64_t index = 0; index < std::min(twin.numel(), shown_max); ++index) {
    at::Tensor element = twin;
    for (std::int64_t rest = index; element.dim() > 0;) {
      const std::int64_t size = element.size(-1);
      element = element.select(-1, rest % size);
      rest /= size;
    }
    text += (index == 0 ? "" : ", ") + spell_number(element.item());
  }
  return text + (twin.numel() > shown_max ? ", ...]" : "]");
}

}  // namespace

bool reads_made_up(std::span<const Claim> claims) {
  return std::ranges::any_of(
      claims, [](const Claim& each) { return !each.is_write && each.allocation->is_made_up; });
}

void mark_results(std::span<const Claim> claims, bool is_made_up) {
  for (const Claim& claim : claims) {
    if (claim.is_write)
      claim.allocation->note_write(claim.has_gaps ? 0 : claim.end - claim.begin, is_made_up);
  }
}

// What a healthy job's tests for trouble would find: floats that are finite and not 0, an index
// that is valid, nothing wrong with `any` element and something right with `all`.
MakingUp::MakingUp(const OpRules& rules, const OpWork& work) {
  for (const OpWork::Use& use : work.uses()) {
    const std::shared_ptr<Allocation>& allocation = use.bytes.allocation;
    if (!use.bytes.is_write || allocation->is_blank) continue;
    claims.push_back(use.bytes);
    // What is updated in place stays as it was, such as a GradScaler's flag for overflows.
    if (use.argument >= 0 && rules.arguments[use.argument].is_read) continue;
    const bool is_one =
        use.tensor.is_floating_point() || use.tensor.is_complex() || rules.asks_of_all;
    if (is_one || use.argument >= 0)
      fillings_.emplace_back(on_host(use.tensor, allocation->host), is_one ? 1 : 0);
  }
}

void MakingUp::operator()() const {
  const KernelAllocations as_a_kernel(device_at());
  for (const auto& [twin, value] : fillings_) twin.fill_(value);
  mark_results(claims, true);
}

void tell_if_read(const c10::OperatorHandle& op, const OpRules& rules,
                  std::span<const c10::IValue> arguments, std::span<const c10::IValue> results) {
  const bool has_a_mask = std::ranges::any_of(rules.arguments, &ArgumentRules::selects);
  bool is_read = false;
  for (std::size_t index = 0; index < arguments.size(); ++index) {
    each_tensor(arguments[index], [&](const at::Tensor& each) {
      const bool is_mask = rules.arguments[index].selects_by(each);
      is_read |= (has_a_mask ? is_mask : rules.needs_values(arguments)) && is_made_up(each);
    });
  }
  if (rules.finds_entries) {
    const at::Tensor& self = arguments[0].toTensor();
    is_read = is_made_up(self.is_sparse() ? self._indices() : self);
  }
  if (!is_read || results.empty()) return;
  tell_of_reading(reading_site(), is_running(Code::prints_a_tensor), [&] {
    const c10::IValue& result = results.front();
    if (result.isScalar()) return "read " + spell_number(result.toScalar());
    const std::string name = name_of(op);
    if (!result.isTensor()) return "used the result of " + name;
    if (rules.finds_entries)
      return c10::str("got ", result.toTensor()._nnz(), " as the number of entries from ", name);
    return c10::str("got the shape ", result.toTensor().sizes(), " from ", name);
  });
}

void tell_of_void_test(const c10::OperatorHandle& op, const std::optional<std::string>& failure,
                       Site site) {
  tell_of_reading(site, false, [&] {
    if (!failure) return "passed " + name_of(op);
    return "went past an error of " + name_of(op) + ": " + failure->substr(0, failure->find('\n'));
  });
}

std::function<void()> teller_of_copy(const OpRules& rules, std::span<const c10::IValue> arguments) {
  if (!rules.is_copy || !arguments[0].toTensor().is_cpu()) return {};
  const at::Tensor& source = arguments[1].toTensor();
  const auto allocation = source.has_storage() ? allocation_at(source.storage().data()) : nullptr;
  if (!allocation || source.numel() == 0) return {};
  return [allocation, twin = on_host(source, allocation->host), site = reading_site(),
          is_printed = is_running(Code::prints_a_tensor)] {
    if (allocation->is_made_up)
      tell_of_reading(site, is_printed, [&] { return "read " + spell_values(twin); });
  };
}

RANKSIM_FOR_PYTHON bool ranksim_is_made_up(const void* data) {
  const std::shared_ptr<Allocation> allocation = allocation_at(data);
  return allocation && allocation->is_made_up;
}

RANKSIM_FOR_PYTHON bool ranksim_is_blank(const void* data) {
  const std::shared_ptr<Allocation> allocation = allocation_at(data);
  return allocation && allocation->is_blank;
}

}  // namespace ranksim::gpu
