#include "generator.hpp"

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/EmptyTensor.h>
#include <ATen/core/Tensor.h>
#include <c10/util/hash.h>

#include <cstring>

#include "devices.hpp"

namespace ranksim::gpu {
namespace {

/// CUDA's offsets move in such steps.
constexpr std::uint64_t offset_unit = 4;

class Generator final : public c10::GeneratorImpl {
 public:
  explicit Generator(c10::Device device)
      : GeneratorImpl(device, c10::DispatchKeySet(c10::DispatchKey::CUDA)) {}

  void set_current_seed(std::uint64_t seed) override { state_ = {seed, 0}; }
  std::uint64_t current_seed() const override { return state_.seed; }
  /// CUDA's takes one from the system, which no replay could repeat.
  std::uint64_t seed() override {
    set_current_seed(c10::twang_mix64(state_.seed + state_.offset));
    return state_.seed;
  }
  void set_offset(std::uint64_t offset) override {
    TORCH_CHECK(offset % offset_unit == 0, "offset must be a multiple of 4");
    state_.offset = offset;
  }
  std::uint64_t get_offset() const override { return state_.offset; }

  void set_state(const c10::TensorImpl& given) override {
    at::detail::check_rng_state(given);
    TORCH_CHECK(given.numel() == sizeof state_, "RNG state is wrong size");
    std::memcpy(&state_, given.data(), sizeof state_);
  }
  c10::intrusive_ptr<c10::TensorImpl> get_state() const override {
    const at::TensorBase bytes = at::detail::empty_cpu({sizeof state_}, c10::kByte);
    std::memcpy(bytes.data_ptr(), &state_, sizeof state_);
    return bytes.getIntrusivePtr();
  }

 private:
  GeneratorImpl* clone_impl() const override {
    auto* const copy = new Generator(device_);
    copy->state_ = state_;
    return copy;
  }

  /// The 16 bytes of Philox's state, which DTensor edits and checkpoints hold.
  struct State {
    std::uint64_t seed = c10::default_rng_seed_val;
    std::uint64_t offset = 0;
  } state_;
};

void set_cpu_default(const at::Generator& from) {
  at::Generator target = at::detail::getDefaultCPUGenerator();
  const std::scoped_lock held(target.mutex());
  target.set_state(from.get_state());
}

}  // namespace

at::Generator make_generator(c10::Device device) { return at::make_generator<Generator>(device); }

const at::Generator& default_generator(c10::Device device) {
  static const auto& generators = *[] {
    auto* const all = new std::vector<at::Generator>;
    for (c10::DeviceIndex index = 0; index < devices_max; ++index)
      all->push_back(make_generator({c10::kCUDA, index}));
    return all;
  }();
  return generators.at(device.index());
}

at::Generator draw_from(at::Generator source) {
  TORCH_CHECK(source.device().is_cuda(), "Expected a 'cuda' device type for generator but found '",
              source.device().type(), "'");
  const std::scoped_lock held(source.mutex());
  const std::uint64_t offset = source.get_offset();
  source.set_offset(offset + offset_unit);
  return at::detail::createCPUGenerator(
      c10::twang_mix64(c10::twang_mix64(source.current_seed()) + offset));
}

DefaultDraws::DefaultDraws(const at::Generator& drawn)
    : saved_(at::detail::getDefaultCPUGenerator().clone()) {
  set_cpu_default(drawn);
}

DefaultDraws::~DefaultDraws() { set_cpu_default(saved_); }

}  // namespace ranksim::gpu
