#pragma once

#include <ATen/core/Generator.h>

namespace ranksim::gpu {

at::Generator make_generator(c10::Device device);
const at::Generator& default_generator(c10::Device device);

/// A CPU generator for one op's random numbers. It moves `source`, a GPU's generator, on.
at::Generator draw_from(at::Generator source);

/// For an op that takes no generator: puts one in the place of the CPU's default while it lives.
class DefaultDraws {
 public:
  explicit DefaultDraws(const at::Generator& drawn);
  DefaultDraws(const DefaultDraws&) = delete;
  DefaultDraws& operator=(const DefaultDraws&) = delete;
  ~DefaultDraws();

 private:
  at::Generator saved_;
};

}  // namespace ranksim::gpu
