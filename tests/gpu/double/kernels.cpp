#include "real/gpu/tasks/tasks.hpp"
#include "tests/gpu/double/machine.hpp"

// Kernels are the very tasks that nvcc compiles, run thread by thread on the memory behind their
// addresses.
namespace gpu_double {
namespace {

using namespace ranksim;
using namespace ranksim::real;

void map(std::byte*& memory, std::int64_t count, DType dtype = DType::uint8) {
  require(
      reinterpret_cast<std::uintptr_t>(memory) % static_cast<std::uintptr_t>(size_of(dtype)) == 0,
      "a misaligned operand");
  memory = host_memory(memory, static_cast<std::size_t>(count * size_of(dtype)));
}

void map(CastTask& task) {
  map(task.target, task.count, task.to);
  map(task.source, task.count, task.from);
}

void map(FillTask& task) { map(task.target, task.count, task.dtype); }
void map(RescaleTask& task) { map(task.target, task.count, task.dtype); }

void map(ApplyTask& task) {
  map(task.target, task.count, task.dtype);
  if (task.operand != nullptr) map(task.operand, task.count, task.dtype);
}

void map(RowsTask& task) {
  const detail::Rows& rows = task.rows;
  map(task.target, ((rows.count - 1) * rows.target_pitch) + rows.bytes);
  map(task.source, ((rows.count - 1) * rows.source_pitch) + rows.bytes);
}

void map(Walk& walk, const detail::Box& box) {
  if (walk.data == nullptr) return;
  const std::int64_t last = walk.first_index({box[0] - 1, box[1] - 1, box[2] - 1});
  map(walk.data, detail::volume(box) == 0 ? 0 : last + 1, walk.dtype);
}

template <class Formula, bool Sums>
void map(StripTask<Formula, Sums>& task) {
  Strips& strips = task.strips;
  detail::Box box = strips.places;
  box[strips.axis] = strips.length;
  for (Walk& input : strips.inputs) map(input, box);
  for (Walk& output : strips.outputs) map(output, Sums ? strips.places : box);
}

template <class Kind>
std::function<void()> work_of(const void* parameter, std::int64_t threads) {
  return [task = *static_cast<const Kind*>(parameter), threads]() mutable {
    map(task);
    // Backwards, since no order is promised.
    for (std::int64_t thread = threads; thread-- > 0;) task({thread, threads});
  };
}

template <class... Kinds>
constexpr auto makers_of(const std::variant<Kinds...>*) {
  return std::array{work_of<Kinds>...};
}

}  // namespace

std::function<void()> kernel_work(std::size_t task, const void* parameter, std::int64_t threads) {
  return makers_of(static_cast<const Task*>(nullptr)).at(task)(parameter, threads);
}

std::size_t kernel_count() { return std::variant_size_v<Task>; }

}  // namespace gpu_double
