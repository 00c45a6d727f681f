#include "stand_in/work/kernels.hpp"

#include <cstring>

#include "core/streams/stream_state.hpp"
#include "core/support/callers.hpp"
#include "core/support/text.hpp"
#include "posix/interruption.hpp"
#include "ptx/code/warp.hpp"
#include "ptx/reading/refusal.hpp"
#include "stand_in/machine/errors.hpp"
#include "stand_in/machine/machine.hpp"
#include "stand_in/work/capture.hpp"
#include "stand_in/work/devices.hpp"
#include "stand_in/work/modules.hpp"

namespace ranksim::stand_in {
namespace {

Word product_of(const ptx::Extents& extents) { return Word{extents[0]} * extents[1] * extents[2]; }

/// Rows that repeat at one pitch become one use, as those of a matrix's column do.
void add_uses(Allocation& allocation, ptx::Use kind, std::span<const ptx::ByteRanges::Range> rows,
              std::vector<Use>& uses) {
  for (std::size_t first = 0, last = 0; first < rows.size(); first = ++last) {
    const Word run = rows[first].end - rows[first].begin;
    const Word pitch = first + 1 < rows.size() ? rows[first + 1].begin - rows[first].begin : 0;
    while (last + 1 < rows.size() && rows[last + 1].begin == rows[last].begin + pitch &&
           rows[last + 1].end == rows[last].end + pitch)
      ++last;
    detail::Footprint bytes{{allocation.space, rows[first].begin, rows[last].end}};
    if (last > first) {
      bytes.run = static_cast<std::int64_t>(run);
      bytes.strides.push_back(
          {static_cast<std::int64_t>(last - first + 1), static_cast<std::int64_t>(pitch)});
    }
    const bool is_atomic = kind == ptx::Use::atomic_read || kind == ptx::Use::atomic_write;
    const bool is_write = kind == ptx::Use::write || kind == ptx::Use::atomic_write;
    uses.push_back({&allocation, {bytes, is_write, allocation.name, is_atomic}});
  }
}

/// One kernel, while it runs.
class KernelRun final : public ptx::Device {
 public:
  KernelRun(Process& process, int gpu)
      : process_(&process), memory_(&process.part<Memory>()), gpu_(gpu) {}

  std::vector<Use> run(const std::string& name, const ptx::Program& program,
                       const ptx::Launch& launch, Site site) {
    try {
      return uses_in(ptx::run(program, launch, *this));
    } catch (const ptx::Refusal& refusal) {
      ptx::refuse("the kernel {} cannot run: {}", name, refusal.what());
    } catch (const ptx::Fault& fault) {
      Fatal fatal = bad_access(fmt::format("in the kernel {}, {}", name, fault.message));
      if (fault.kind != ptx::Fault::Kind::bad_access)
        fatal.failure = {.message = fatal.failure.message};
      if (!fault.origin.file.empty()) {
        fatal.failure.site = shown_site(fault.origin.file, fault.origin.line);
        fatal.failure.site.caller = detail::number_for_caller(site);
      }
      throw Fatal(std::move(fatal));
    }
  }

 private:
  bool is_out_of_reach(const Allocation& allocation) const {
    return allocation.kind == Allocation::Kind::device && allocation.gpu != gpu_ &&
           !process_->part<Devices>().peer_access.contains({gpu_, allocation.gpu});
  }

  std::optional<ptx::Region> find(Word address) override {
    Allocation* const allocation = memory_->find(address);
    if (allocation == nullptr || is_out_of_reach(*allocation)) return std::nullopt;
    memory_->charge(*allocation);
    if (allocation->kind == Allocation::Kind::registered &&
        !process_->read(allocation->address, {allocation->memory.get(), allocation->bytes}))
      return std::nullopt;
    return ptx::Region{allocation->address, allocation->bytes, allocation->memory.get()};
  }

  std::string describe(Word address) override {
    const Allocation* const allocation = memory_->find(address);
    if (allocation == nullptr || !is_out_of_reach(*allocation)) return memory_->describe(address);
    return fmt::format("{}, on the GPU of rank {}, without cudaDeviceEnablePeerAccess",
                       memory_->describe(address), allocation->gpu);
  }

  void print(std::string_view text) override {
    std::fwrite(text.data(), 1, text.size(), stdout);
    std::fflush(stdout);
  }

  void check_progress() override {
    const Duration patience = process_->machine().subject().patience();
    if (posix::Interruption::is_pending()) ptx::refuse("it was interrupted");
    if (std::chrono::steady_clock::now() - start_ < patience) return;
    ptx::refuse(
        "it has run for {} of real time, which --patience sets; a kernel runs alone, so it "
        "must not wait for the host or for another kernel",
        detail::format_duration(patience));
  }

  std::vector<Use> uses_in(std::map<Word, ptx::Region> regions) const {
    std::vector<Use> uses;
    for (auto& [address, region] : regions) {
      Allocation& allocation = *memory_->find(address);
      for (const ptx::Use kind :
           {ptx::Use::read, ptx::Use::write, ptx::Use::atomic_read, ptx::Use::atomic_write}) {
        const auto& rows = region.uses.at(static_cast<std::size_t>(kind)).tidy();
        add_uses(allocation, kind, rows, uses);
        if (allocation.kind != Allocation::Kind::registered || kind == ptx::Use::read ||
            kind == ptx::Use::atomic_read)
          continue;
        for (const auto& [begin, end] : rows)
          process_->write(address + begin, {region.memory + begin, end - begin});
      }
    }
    return uses;
  }

  Process* process_;
  Memory* memory_;
  int gpu_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

void require_possible(const Modules::Kernel& kernel, const LaunchTerms& terms) {
  const auto words_for = [](const ptx::Extents& sizes) {
    return fmt::format("{} x {} x {}", sizes[0], sizes[1], sizes[2]);
  };
  const Word threads_max = std::min(threads_per_block_max, kernel.program->kernel->threads_max);
  for (std::size_t axis = 0; axis < terms.grid.size(); ++axis) {
    if (terms.grid.at(axis) == 0 || terms.grid.at(axis) > grid_max.at(axis))
      return_error(cuda_error::invalid_configuration, "{} cannot have a grid of {} blocks",
                   kernel.name, words_for(terms.grid));
    if (terms.block.at(axis) == 0 || terms.block.at(axis) > block_max.at(axis) ||
        product_of(terms.block) > threads_max)
      return_error(cuda_error::invalid_configuration, "{} cannot have blocks of {} threads",
                   kernel.name, words_for(terms.block));
  }
  const Word limit = kernel.dynamic_shared_max();
  if (terms.shared_bytes > limit) {
    bad_argument(
        "{} may have {} bytes of dynamic shared memory, unless cudaFuncSetAttribute allows more, "
        "but it asks for {}",
        kernel.name, limit, terms.shared_bytes);
  }
}

/// The allocations that it may use, as far as the host or another GPU could race with it there. It
/// follows whatever looks like a pointer in the arguments, and at the start of those allocations.
std::vector<Span> reach_of(Process& process, int gpu, const ptx::Launch& launch) {
  constexpr Word searched_bytes_max = Word{16} << 10U;
  auto& memory = process.part<Memory>();
  const auto& peer_access = process.part<Devices>().peer_access;
  if (!memory.has_had_shared() && peer_access.empty()) return {};
  std::vector<Span> reach;
  std::set<const Allocation*> found;
  std::vector<std::span<const std::byte>> unsearched{launch.arguments,
                                                     std::as_bytes(launch.variables)};
  while (!unsearched.empty()) {
    const std::span<const std::byte> bytes = unsearched.back();
    unsearched.pop_back();
    for (std::size_t offset = 0; offset + sizeof(Word) <= bytes.size(); offset += sizeof(Word)) {
      Word address = 0;
      std::memcpy(&address, &bytes[offset], sizeof address);
      Allocation* const next = is_for_gpus(address) ? memory.find(address) : nullptr;
      if (next == nullptr || !found.insert(next).second) continue;
      unsearched.emplace_back(next->memory.get(), std::min(next->bytes, searched_bytes_max));
      if (next->is_shared() || peer_access.contains({gpu, next->gpu}))
        reach.push_back({next, 0, next->bytes});
    }
  }
  return reach;
}

}  // namespace

Task launch_kernel(Thread& thread, Word stub, const LaunchTerms& terms, Pointer<Word> arguments) {
  Process& process = *thread.process;
  const Modules::Kernel& kernel = process.part<Modules>().kernel(thread, stub);
  const ptx::Program& program = *kernel.program;
  const StreamPointer stream = process.part<StreamSet>().find(thread, terms.stream);
  if (stream->gpu != Devices::current_gpu(thread)) {
    return_error(cuda_error::invalid_handle,
                 "expected a stream of the current device for {}, got one of device {}",
                 kernel.name, Devices::device_of(thread, stream->gpu));
  }
  require_possible(kernel, terms);

  const auto variables = process.part<Modules>().variables(thread, kernel.module, stream->gpu);
  ptx::Launch launch{terms.grid, terms.block, terms.shared_bytes,
                     std::vector<std::byte>(program.parameter_bytes), *variables};
  const std::vector<Word> sources = thread.load(arguments, program.parameter_offsets.size());
  for (std::size_t index = 0; index < sources.size(); ++index) {
    thread.read(sources[index], std::span(launch.arguments)
                                    .subspan(program.parameter_offsets[index],
                                             program.kernel->parameters[index].bytes));
  }
  // As if each thread wrote a word.
  const Word bytes =
      std::min<Word>(product_of(terms.grid), UINT32_MAX) * product_of(terms.block) * sizeof(Word);
  Operation operation{kernel.name, thread.site,
                      detail::time_to_write(static_cast<std::int64_t>(bytes)),
                      reach_of(process, stream->gpu, launch)};
  for (const int peer : process.gpus()) {
    if (process.part<Devices>().peer_access.contains({stream->gpu, peer}))
      operation.peers.push_back(peer);
  }
  operation.body = [&process, &program, variables, launch = std::move(launch), name = kernel.name,
                    site = thread.site](int gpu) {
    return KernelRun(process, gpu).run(name, program, launch, site);
  };
  return submit(thread, stream, std::move(operation));
}

}  // namespace ranksim::stand_in
