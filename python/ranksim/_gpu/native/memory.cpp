#include "memory.hpp"

#include <c10/core/CPUAllocator.h>
#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <iomanip>
#include <map>
#include <mutex>

#include "devices.hpp"
#include "pinned_uses.hpp"
#include "work_log.hpp"

namespace ranksim::gpu {
namespace {

// PyTorch's caching allocator rounds a block up to the one, and takes memory from CUDA in the
// other.
constexpr std::int64_t block_unit = 512;
constexpr std::int64_t segment_unit = std::int64_t{2} << 20;

std::int64_t rounded_up(std::int64_t size, std::int64_t unit) {
  return (size + unit - 1) / unit * unit;
}

struct Tally {
  void add(std::int64_t amount) {
    current += amount;
    peak = std::max(peak, current);
    (amount > 0 ? allocated : freed) += std::abs(amount);
  }

  std::int64_t current, peak, allocated, freed;
};

/// `_native.py` has its twin, and reads and writes it in place.
struct Account {
  Tally allocation, allocated_bytes, requested_bytes, reserved_bytes;
  /// The program cannot reset this peak.
  std::int64_t highest_bytes;
  std::int64_t refusals;
  std::int64_t capacity;
  /// What the host's other ranks have on this GPU.
  std::int64_t others_bytes;
  /// The share of the capacity that this process has allowed itself.
  double fraction;
};

std::mutex& memory_lock = *new std::mutex;
std::array<Account, devices_max> accounts{};
/// By their ends.
auto& allocations = *new std::map<const char*, std::shared_ptr<Allocation>>;
std::int64_t last_allocation = 0;
c10::Allocator* host_allocator = nullptr;
/// The GPU whose kernel the thread is running, or -1.
thread_local int kernel_index = -1;
thread_local c10::ScalarType allocated_dtype = c10::kFloat;
bool shapes_only = false;

struct BlankRange {
  void* start;
  std::size_t size;
};

void release_blank(void* context) {
  const std::unique_ptr<BlankRange> range(static_cast<BlankRange*>(context));
  munmap(range->start, range->size);
}

c10::Storage blank_memory(std::size_t size) {
  void* const start = mmap(nullptr, size, PROT_READ | PROT_WRITE,
                           MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  TORCH_CHECK(start != MAP_FAILED, "ranksim cannot reserve addresses for a tensor of ", size,
              " bytes: ", std::strerror(errno), "; check `ulimit -v` and vm.overcommit_memory");
  return {{}, size, c10::DataPtr(start, new BlankRange{start, size}, release_blank, c10::kCPU)};
}

std::string spell(std::int64_t bytes) {
  auto amount = static_cast<double>(bytes);
  const char* unit = nullptr;
  for (const char* const larger : {"KiB", "MiB", "GiB"}) {
    if (amount < 1024) break;
    amount /= 1024;
    unit = larger;
  }
  if (unit == nullptr) return c10::str(bytes, " bytes");
  return c10::str(std::fixed, std::setprecision(2), amount, " ", unit);
}

/// With the lock held.
void require_room(std::int64_t size, int index) {
  Account& account = accounts.at(index);
  const std::int64_t used = account.allocated_bytes.current;
  const std::int64_t free =
      std::max<std::int64_t>(account.capacity - account.others_bytes - used, 0);
  const auto allowed =
      static_cast<std::int64_t>(static_cast<double>(account.capacity) * account.fraction);
  if (size <= free && size <= allowed - used) return;
  ++account.refusals;
  TORCH_CHECK_WITH(
      OutOfMemoryError, false, "CUDA out of memory. Tried to allocate ", spell(size), ". GPU ",
      index, " has a total capacity of ", spell(account.capacity), " of which ", spell(free),
      " is free. This process has ", spell(used), " allocated",
      account.fraction < 1 ? ", of " + spell(allowed) + " allowed" : "",
      account.others_bytes > 0 ? ", and other ranks have " + spell(account.others_bytes) : "", ".");
}

/// `sign` is 1 for an allocation, and -1 for its end.
void book(std::int64_t requested, int index, int sign) {
  if (requested == 0) return;
  const std::int64_t size = rounded_up(requested, block_unit);
  const std::scoped_lock held(memory_lock);
  if (sign > 0) require_room(size, index);
  Account& account = accounts.at(index);
  account.allocation.add(sign);
  account.allocated_bytes.add(sign * size);
  account.requested_bytes.add(sign * requested);
  const std::int64_t used = account.allocated_bytes.current;
  TORCH_INTERNAL_ASSERT(used >= 0);
  account.highest_bytes = std::max(account.highest_bytes, used);
  const std::int64_t needed = std::min(rounded_up(used, segment_unit), account.capacity);
  account.reserved_bytes.add(std::max<std::int64_t>(needed - account.reserved_bytes.current, 0));
}

/// The program's hold on an allocation.
struct Block {
  std::shared_ptr<Allocation> allocation;
  std::int64_t size;
  c10::Device device;

  const char* end() const { return static_cast<const char*>(allocation->host.data()) + size; }
};

void release_block(void* context) {
  const std::unique_ptr<Block> block(static_cast<Block*>(context));
  if (block->size == 0) return;
  if (block->device.is_cuda()) book(block->size, block->device.index(), -1);
  if (block->allocation->is_pinned) forget_pinned(block->allocation->number);
  // A loader's thread pins memory at its own pace, which changes nothing in the emulator.
  log(LogEntry::free, {block->allocation->number});
  const std::scoped_lock held(memory_lock);
  allocations.erase(block->end());
}

c10::DataPtr make_block(c10::Storage host, c10::Device device) {
  void* const data = host.mutable_data();
  const auto size = static_cast<std::int64_t>(host.nbytes());
  const bool is_blank = host.data_ptr().get_deleter() == release_blank;
  auto* const block = new Block{
      std::make_shared<Allocation>(Allocation{std::move(host), 0, device.is_cpu(), is_blank}), size,
      device};
  if (size > 0) {
    const std::scoped_lock held(memory_lock);
    block->allocation->number = ++last_allocation;
    allocations[block->end()] = block->allocation;
  }
  if (size > 0 && device.is_cuda())
    log(LogEntry::allocate, {block->allocation->number, word_for(current_stream(device)), size});
  return {data, block, release_block, device};
}

class HostMemory : public c10::Allocator {
 public:
  void copy_data(void* to, const void* from, std::size_t size) const override {
    std::memcpy(to, from, size);
  }
};

class DeviceMemory final : public HostMemory {
 public:
  c10::DataPtr allocate(std::size_t size) override {
    return allocate_for(allocated_dtype, static_cast<std::int64_t>(size));
  }
};

class PinnedMemory final : public HostMemory {
 public:
  c10::DataPtr allocate(std::size_t size) override {
    c10::Storage host({}, static_cast<std::int64_t>(size), host_allocator);
    clear(host.mutable_data(), size);
    return make_block(std::move(host), c10::kCPU);
  }
};

class BoundedHostMemory final : public HostMemory {
 public:
  c10::DataPtr allocate(std::size_t size) override {
    if (kernel_index >= 0 && std::cmp_greater(size, accounts.at(kernel_index).capacity)) {
      const std::scoped_lock held(memory_lock);
      require_room(static_cast<std::int64_t>(size), kernel_index);
    }
    return host_allocator->allocate(size);
  }
  c10::DeleterFnPtr raw_deleter() const override { return host_allocator->raw_deleter(); }
};

}  // namespace

void Allocation::note_write(std::int64_t size, bool are_made_up) {
  if (is_blank) {
    madvise(host.mutable_data(), host.nbytes(), MADV_DONTNEED);
  } else if (!is_pinned && (are_made_up || std::cmp_equal(size, host.nbytes()))) {
    is_made_up = are_made_up;
  }
}

bool is_shapes_only() { return shapes_only; }

// Floats are mostly weights and activations, while integers are mostly what steers a program:
// tokens, lengths, masks and pickles.
bool keeps_values(c10::ScalarType dtype, std::int64_t size) {
  constexpr std::int64_t floats_max = std::int64_t{4} << 10U;
  constexpr std::int64_t integers_max = std::int64_t{1} << 20U;
  if (!shapes_only || size <= (c10::isIntegralType(dtype, true) ? integers_max : floats_max))
    return true;
  return dtype == c10::kByte && is_within(Code::object_collective);
}

c10::DataPtr allocate_for(c10::ScalarType dtype, std::int64_t size) {
  const c10::Device device = device_at();
  if (!keeps_values(dtype, size)) {
    // Before the machine can refuse so many addresses.
    if (const std::scoped_lock held(memory_lock); size > accounts.at(device.index()).capacity)
      require_room(size, device.index());
    return adopt(blank_memory(static_cast<std::size_t>(size)), device);
  }
  const KernelAllocations bounded(device);
  c10::DataPtr memory = adopt(c10::Storage({}, size, c10::GetCPUAllocator()), device);
  clear(memory.get(), static_cast<std::size_t>(size));
  return memory;
}

ElementsOf::ElementsOf(c10::ScalarType dtype) : outer_(std::exchange(allocated_dtype, dtype)) {}

ElementsOf::~ElementsOf() { allocated_dtype = outer_; }

c10::Allocator* device_allocator() {
  static auto* const allocator = new DeviceMemory;
  return allocator;
}

c10::Allocator* pinned_allocator() {
  static auto* const allocator = new PinnedMemory;
  return allocator;
}

std::shared_ptr<Allocation> allocation_at(const void* data) {
  const std::scoped_lock held(memory_lock);
  const auto found = allocations.upper_bound(static_cast<const char*>(data));
  return found == allocations.end() || found->second->offset_of(data) < 0 ? nullptr : found->second;
}

bool is_pinned(const void* data) {
  const std::shared_ptr<Allocation> allocation = allocation_at(data);
  return allocation && allocation->is_pinned;
}

void clear(void* data, std::size_t size) {
  // From here on, the kernel's zero pages spare the host what a program reserves and never uses.
  constexpr std::size_t lazy_min = std::size_t{32} << 20;
  auto* const bytes = static_cast<char*>(data);
  const auto page = static_cast<std::size_t>(getpagesize());
  const std::size_t head = page - (reinterpret_cast<std::uintptr_t>(data) % page);
  const std::size_t whole = size < lazy_min ? 0 : (size - head) / page * page;
  if (whole > 0 && madvise(bytes + head, whole, MADV_DONTNEED) == 0) {
    std::fill(bytes, bytes + head, 0);
    std::fill(bytes + head + whole, bytes + size, 0);
  } else {
    std::fill(bytes, bytes + size, 0);
  }
}

c10::DataPtr adopt(c10::Storage host, c10::Device device) {
  note_use();
  book(static_cast<std::int64_t>(host.nbytes()), device.index(), 1);
  return make_block(std::move(host), device);
}

KernelAllocations::KernelAllocations(c10::Device device)
    : outer_index_(std::exchange(kernel_index, device.index())) {}

bool KernelAllocations::is_in_a_kernel() { return kernel_index >= 0; }

KernelAllocations::~KernelAllocations() { kernel_index = outer_index_; }

void install_memory() {
  host_allocator = c10::GetCPUAllocator();
  c10::SetCPUAllocator(new BoundedHostMemory);
  c10::SetAllocator(c10::kCUDA, device_allocator(), UINT8_MAX);
  // A loader forks its workers while another's thread pins memory.
  const auto unlock = [] { memory_lock.unlock(); };
  pthread_atfork([] { memory_lock.lock(); }, unlock, unlock);
}

RANKSIM_FOR_PYTHON void ranksim_set_shapes_only(bool is_on) { shapes_only = is_on; }

RANKSIM_FOR_PYTHON bool ranksim_keeps_values(bool is_integral, bool is_bytes, std::int64_t size) {
  const c10::ScalarType integers = is_bytes ? c10::kByte : c10::kLong;
  return keeps_values(is_integral ? integers : c10::kFloat, size);
}

/// In the place of Python's allocator of arenas, for `_sharing.py`.
RANKSIM_FOR_PYTHON void* ranksim_refuse_arena(void*, std::size_t) { return nullptr; }

RANKSIM_FOR_PYTHON void* ranksim_accounts() { return accounts.data(); }

RANKSIM_FOR_PYTHON void ranksim_empty_cache() {
  const std::scoped_lock held(memory_lock);
  for (Account& account : accounts) {
    const std::int64_t needed = rounded_up(account.allocated_bytes.current, segment_unit);
    account.reserved_bytes.add(std::min<std::int64_t>(needed - account.reserved_bytes.current, 0));
  }
}

}  // namespace ranksim::gpu
