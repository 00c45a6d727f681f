#pragma once

#include "real/gpu/gpu.hpp"

namespace ranksim::real {

/// Every method but `download` and `synchronize` only puts work on the GPU's stream.
std::unique_ptr<detail::Device> make_cuda_device(const Gpu& gpu);

}  // namespace ranksim::real
