#include "real/gpu/tasks/tasks.hpp"

namespace {

template <class Task>
__device__ void run(const Task& task) {
  task({(std::int64_t{blockIdx.x} * blockDim.x) + threadIdx.x,
        std::int64_t{gridDim.x} * blockDim.x});
}

}  // namespace

#define RANKSIM_KERNEL(index)                                                                    \
  extern "C" __global__ void __launch_bounds__(ranksim::real::block_threads, 2)                  \
      ranksim_task_##index(                                                                      \
          const __grid_constant__ std::variant_alternative_t<index, ranksim::real::Task> task) { \
    run(task);                                                                                   \
  }

static_assert(std::variant_size_v<ranksim::real::Task> == 33, "each task needs a line below");
RANKSIM_KERNEL(0)
RANKSIM_KERNEL(1)
RANKSIM_KERNEL(2)
RANKSIM_KERNEL(3)
RANKSIM_KERNEL(4)
RANKSIM_KERNEL(5)
RANKSIM_KERNEL(6)
RANKSIM_KERNEL(7)
RANKSIM_KERNEL(8)
RANKSIM_KERNEL(9)
RANKSIM_KERNEL(10)
RANKSIM_KERNEL(11)
RANKSIM_KERNEL(12)
RANKSIM_KERNEL(13)
RANKSIM_KERNEL(14)
RANKSIM_KERNEL(15)
RANKSIM_KERNEL(16)
RANKSIM_KERNEL(17)
RANKSIM_KERNEL(18)
RANKSIM_KERNEL(19)
RANKSIM_KERNEL(20)
RANKSIM_KERNEL(21)
RANKSIM_KERNEL(22)
RANKSIM_KERNEL(23)
RANKSIM_KERNEL(24)
RANKSIM_KERNEL(25)
RANKSIM_KERNEL(26)
RANKSIM_KERNEL(27)
RANKSIM_KERNEL(28)
RANKSIM_KERNEL(29)
RANKSIM_KERNEL(30)
RANKSIM_KERNEL(31)
RANKSIM_KERNEL(32)
