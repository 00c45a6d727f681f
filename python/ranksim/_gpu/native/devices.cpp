#include "devices.hpp"

#include <c10/core/impl/DeviceGuardImplInterface.h>
#include <pthread.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdlib>
#include <mutex>
#include <numeric>
#include <sstream>
#include <utility>

namespace ranksim::gpu {
namespace {

using c10::Device;
using c10::DeviceIndex;
using c10::Stream;

int host_devices = 0;
std::vector<int> settled_slots;
std::atomic<bool> are_slots_settled;
std::atomic<bool> is_in_use;
bool is_in_bad_fork = false;
/// Virtual nanoseconds.
std::int64_t (*read_clock)() = nullptr;
std::atomic<c10::StreamId> last_stream;

thread_local DeviceIndex current_index = 0;
thread_local std::array<c10::StreamId, devices_max> current_streams{};

/// As CUDA reads it: the list ends at an entry that names no GPU, and one named twice voids it.
std::vector<int> read_visible_slots() {
  const char* const listed = std::getenv("CUDA_VISIBLE_DEVICES");
  std::vector<int> slots(listed == nullptr ? host_devices : 0);
  std::iota(slots.begin(), slots.end(), 0);
  std::istringstream entries(listed == nullptr ? "" : listed);
  for (std::string entry; std::getline(entries, entry, ',');) {
    int slot = -1;
    if (!(std::istringstream(entry) >> slot) || slot < 0 || slot >= host_devices) break;
    if (std::ranges::count(slots, slot) > 0) return {};
    slots.push_back(slot);
  }
  return slots;
}

void settle_slots() {
  static std::once_flag once;
  std::call_once(once, [] {
    settled_slots = read_visible_slots();
    are_slots_settled = true;
  });
}

struct Event {
  std::int64_t recorded_at = 0;
};

/// Ops run as they are issued, so every stream is always idle.
class Guard final : public c10::impl::DeviceGuardImplInterface {
 public:
  c10::DeviceType type() const override { return c10::kCUDA; }
  DeviceIndex deviceCount() const noexcept override {
    return static_cast<DeviceIndex>(device_count());
  }
  Device getDevice() const override { return {c10::kCUDA, current_index}; }
  void setDevice(Device device) const override {
    current_index = device_at(device.index()).index();
  }
  void uncheckedSetDevice(Device device) const noexcept override { current_index = device.index(); }
  Device exchangeDevice(Device device) const override {
    return {c10::kCUDA, std::exchange(current_index, device_at(device.index()).index())};
  }

  Stream getStream(Device device) const override { return current_stream(device); }
  Stream getDefaultStream(Device device) const override { return stream_on(device, 0); }
  Stream getNewStream(Device device, int) const override {
    return stream_on(device, ++last_stream);
  }
  Stream getStreamFromGlobalPool(Device device, bool) const override {
    return getNewStream(device, 0);
  }
  Stream exchangeStream(Stream stream) const override {
    return stream_on(stream.device(),
                     std::exchange(current_streams.at(stream.device_index()), stream.id()));
  }
  bool queryStream(const Stream&) const override { return true; }
  void synchronizeStream(const Stream&) const override {}
  void synchronizeDevice(DeviceIndex index) const override { device_at(index); }

  void record(void** event, const Stream& stream, DeviceIndex index,
              c10::EventFlag flag) const override {
    TORCH_CHECK(index == -1 || index == stream.device_index(), "Event device index ", int{index},
                " does not match recording stream's device index ", int{stream.device_index()},
                ".");
    if (*event == nullptr) *event = new Event;
    // That flag stands for enable_timing.
    if (flag == c10::EventFlag::BACKEND_DEFAULT)
      static_cast<Event*>(*event)->recorded_at = read_clock();
  }
  void destroyEvent(void* event, DeviceIndex) const noexcept override {
    delete static_cast<Event*>(event);
  }
  void block(void*, const Stream&) const override {}
  bool queryEvent(void*) const override { return true; }
  void synchronizeEvent(void*) const override {}
  double elapsedTime(void* start, void* end, DeviceIndex) const override {
    const std::int64_t nanoseconds =
        static_cast<Event*>(end)->recorded_at - static_cast<Event*>(start)->recorded_at;
    return static_cast<double>(nanoseconds) / 1e6;
  }

 private:
  static Stream stream_on(Device device, c10::StreamId id) {
    return Stream(Stream::UNSAFE, device_at(device.index()), id);
  }
};

// PyTorch may use it while static objects are destroyed.
const Guard& guard = *new Guard;

}  // namespace

std::vector<int> visible_slots() {
  return are_slots_settled ? settled_slots : read_visible_slots();
}

int device_count() {
  return static_cast<int>(are_slots_settled ? settled_slots.size() : visible_slots().size());
}

Device device_at(int index) {
  if (index < 0) index = static_cast<unsigned char>(current_index);
  const int count = device_count();
  TORCH_CHECK(count > 0, "No CUDA GPUs are available");
  TORCH_CHECK(index < count, "CUDA error: invalid device ordinal: there is no cuda:", index,
              ", since this process sees ", count, count == 1 ? " GPU" : " GPUs");
  return {c10::kCUDA, static_cast<DeviceIndex>(index)};
}

Stream current_stream(Device device) {
  device = device_at(device.index());
  return Stream(Stream::UNSAFE, device, current_streams.at(device.index()));
}

void note_use() {
  TORCH_CHECK(!is_in_bad_fork,
              "Cannot re-initialize CUDA in forked subprocess. To use CUDA with multiprocessing, "
              "you must use the 'spawn' start method");
  if (!is_in_use.exchange(true)) settle_slots();
}

void install_devices() {
  c10::impl::device_guard_impl_registry[static_cast<std::size_t>(c10::kCUDA)].store(&guard);
  pthread_atfork(nullptr, nullptr, [] { is_in_bad_fork = is_in_use; });
}

RANKSIM_FOR_PYTHON void ranksim_set_host(int devices, std::int64_t (*clock)()) {
  host_devices = std::min(devices, devices_max);
  read_clock = clock;
}
RANKSIM_FOR_PYTHON int ranksim_device_count() { return device_count(); }
RANKSIM_FOR_PYTHON int ranksim_slot_of(int index) { return visible_slots()[index]; }
RANKSIM_FOR_PYTHON void ranksim_settle_slots() { settle_slots(); }
RANKSIM_FOR_PYTHON void ranksim_note_choice() { is_in_use = true; }
RANKSIM_FOR_PYTHON bool ranksim_is_in_use() { return is_in_use; }
RANKSIM_FOR_PYTHON bool ranksim_is_in_bad_fork() { return is_in_bad_fork; }
RANKSIM_FOR_PYTHON int ranksim_device() { return current_index; }
RANKSIM_FOR_PYTHON void ranksim_set_device(int index) {
  current_index = static_cast<DeviceIndex>(index);
}
RANKSIM_FOR_PYTHON std::int64_t ranksim_stream(int index) { return current_streams[index]; }
RANKSIM_FOR_PYTHON void ranksim_set_stream(int index, std::int64_t id) {
  current_streams[index] = id;
}
RANKSIM_FOR_PYTHON double ranksim_elapsed_time(void* start, void* end) {
  return guard.elapsedTime(start, end, 0);
}

}  // namespace ranksim::gpu
