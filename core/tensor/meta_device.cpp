#include "core/platform/device.hpp"
#include "core/support/assert.hpp"

namespace ranksim::detail {
namespace {

class MetaDevice final : public Device {
 public:
  std::string_view name() const override { return "meta"; }

  std::byte* allocate(std::int64_t) const override { return nullptr; }
  void free(std::byte*) const override {}
  void upload(std::byte*, const std::byte*, std::int64_t) const override {}
  void download(std::byte*, const std::byte*, std::int64_t) const override {
    broken_invariant("a meta tensor was read");
  }
  void copy(std::byte*, DType, const std::byte*, DType, std::int64_t) const override {}
  void copy_rows(std::byte*, const std::byte*, const Rows&) const override {}
  void fill(std::byte*, DType, const ElementBytes&, std::int64_t) const override {}
  void apply(Elementwise, std::byte*, const std::byte*, DType, std::int64_t) const override {}
  void apply(Elementwise, std::byte*, Scalar, DType, std::int64_t) const override {}
  void evaluate(const Kernel&) const override {}
  void sum(const Kernel&, std::size_t) const override {}
};

}  // namespace

const Device& meta_device() {
  static const auto* const device = new MetaDevice;  // Never destroyed, as the host device.
  return *device;
}

}  // namespace ranksim::detail
