#include <algorithm>
#include <cstring>
#include <new>

#include "core/kernels/elementwise.hpp"
#include "core/kernels/kernel.hpp"
#include "core/platform/device.hpp"
#include "core/support/huge_pages.hpp"

namespace ranksim::detail {
namespace {

template <class T, class OperandAt>
void apply_each(Elementwise op, std::byte* target, std::int64_t count, OperandAt operand_at) {
  auto* const elements = reinterpret_cast<T*>(target);
  for (std::int64_t index = 0; index < count; ++index)
    elements[index] = applied(op, elements[index], operand_at(index));
}

class HostDevice final : public Device {
 public:
  std::string_view name() const override { return "host"; }

  std::byte* allocate(std::int64_t bytes) const override {
    // The throwing form would make AddressSanitizer abort instead.
    void* const memory = ::operator new(static_cast<std::size_t>(bytes), std::nothrow);
    if (memory == nullptr) throw std::bad_alloc();
    prefer_huge_pages(memory, static_cast<std::size_t>(bytes));
    return static_cast<std::byte*>(memory);
  }
  void free(std::byte* memory) const override { ::operator delete(memory); }

  void upload(std::byte* target, const std::byte* host, std::int64_t bytes) const override {
    convert(host, DType::uint8, target, DType::uint8, bytes);
  }
  void download(std::byte* host, const std::byte* source, std::int64_t bytes) const override {
    convert(source, DType::uint8, host, DType::uint8, bytes);
  }
  void copy(std::byte* target, DType to, const std::byte* source, DType from,
            std::int64_t count) const override {
    convert(source, from, target, to, count);
  }

  void copy_rows(std::byte* target, const std::byte* source, const Rows& rows) const override {
    for (std::int64_t row = 0; row < rows.count; ++row)
      upload(target + (row * rows.target_pitch), source + (row * rows.source_pitch), rows.bytes);
  }

  void fill(std::byte* target, DType dtype, const ElementBytes& element,
            std::int64_t count) const override {
    visit_dtype(dtype, [&]<class T> {
      T value{};
      std::memcpy(&value, element.bytes.data(), sizeof value);
      std::fill_n(reinterpret_cast<T*>(target), count, value);
    });
  }

  void apply(Elementwise op, std::byte* target, const std::byte* operand, DType dtype,
             std::int64_t count) const override {
    visit_dtype(dtype, [&]<class T> {
      apply_each<T>(op, target, count, [operand](std::int64_t index) {
        return cast<Computed<T>>(reinterpret_cast<const T*>(operand)[index]);
      });
    });
  }

  void apply(Elementwise op, std::byte* target, Scalar operand, DType dtype,
             std::int64_t count) const override {
    visit_dtype(dtype, [&]<class T> {
      const auto value = computed_from<T>(operand);
      apply_each<T>(op, target, count, [value](std::int64_t) { return value; });
    });
  }

  void evaluate(const Kernel& kernel) const override { evaluate_on_host(kernel); }
  void sum(const Kernel& kernel, std::size_t axis) const override { sum_on_host(kernel, axis); }
};

}  // namespace

const Device& host_device() {
  // Never destroyed, because a user's static may hold a tensor until the process exits.
  static const auto* const device = new HostDevice;
  return *device;
}

}  // namespace ranksim::detail
