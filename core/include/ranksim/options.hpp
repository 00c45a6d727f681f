#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <ranksim/duration.hpp>
#include <ranksim/fault.hpp>
#include <string>
#include <string_view>
#include <vector>

// Fill these structs with designated initialisers: a field keeps its place from release to release.
namespace ranksim {

enum class Backend { emulator, tcp, nccl };
std::string_view name_of(Backend backend);

/// `automatic` plans each call as NCCL would. The others fix one plan for all sizes and clusters: a
/// single channel, with that algorithm for all_reduce and the ring for the other reductions.
enum class Algorithm { automatic, ring, tree };

enum class Numerics {
  nccl,  ///< avg scales each input first.
  hccl,  ///< avg sums, and then divides.
};

/// Where the server behind `Rank::store()` lives.
enum class StoreHost {
  external,  ///< Outside every rank, like torchrun's agent.
  rank0,     ///< In rank 0's process, where it ends with that rank.
};

/// How the emulator orders what may happen in either order.
enum class Schedule {
  automatic,  ///< `uniform` below `first_wild_seed`, and mostly `priority` from there.
  uniform,    ///< What is ready at one moment comes in a random order.
  priority,   ///< As well, a few ranks or connections fall far behind the others.
};

/// From this one on, a seed also picks its schedule, its rate of short reads and its mix of faults.
inline constexpr std::uint64_t first_wild_seed = 1'000'000'000;

struct Link {
  friend bool operator==(const Link&, const Link&) = default;

  Duration latency = std::chrono::microseconds(10);  ///< One way.
  double bandwidth = 50e9;                           ///< Bytes per second, each way.
};

/// The most that the seed adds to a packet's latency: a share of that latency, or a duration.
struct Jitter {
  constexpr Jitter(double share_of_latency) : share(share_of_latency) {}
  template <class Rep, class Period>
  constexpr Jitter(std::chrono::duration<Rep, Period> at_most) : time(at_most) {}
  friend bool operator==(const Jitter&, const Jitter&) = default;

  double share = 0;
  Duration time{};
};

/// What a connection attempt meets at a full accept queue.
enum class BacklogOverflow {
  drop,    ///< Silence, and the client tries again after 1, 2, 4... seconds, as on Linux.
  refuse,  ///< The connect fails.
  reset,   ///< The connect succeeds, and the first read or write fails.
};

struct Cluster {
  friend bool operator==(const Cluster&, const Cluster&) = default;

  int ranks_per_host = 8;
  /// Each rank has a link of its own to the other ranks of its host.
  Link intra_host{.latency = std::chrono::nanoseconds(600), .bandwidth = 400e9};
  /// Each host has one link to the others, which all of its ranks share.
  Link inter_host{};
  Jitter jitter = 0.1;
  /// Caps the backlog of every listener, like net.core.somaxconn.
  int backlog = 4096;
  BacklogOverflow overflow = BacklogOverflow::drop;
  /// The seed starts each rank at most this late.
  Duration start_skew = std::chrono::microseconds(200);
  /// The bytes that a connection holds in one direction, written but not yet read.
  std::int64_t socket_buffer = std::int64_t{4} << 20U;
  /// What each call takes before it sends anything, as a kernel's launch does.
  Duration call_overhead = std::chrono::microseconds(20);
  /// The bytes of each virtual GPU that a PyTorch program sees.
  std::int64_t gpu_memory = std::int64_t{80} << 30U;
};

/// The finding that a run is meant to end with.
struct Expectation {
  std::string finding{};
  std::optional<std::vector<int>> culprits{};
};

/// Changes to the checks that run, by the kinds of their findings; docs/findings.md lists them.
struct Checks {
  std::vector<std::string> add{};
  std::vector<std::string> drop{};
};

/// All but `memory` end a run which keeps moving but never finishes, with the finding `limit`.
struct Limits {
  Duration time = no_timeout;  ///< Virtual time, or on a real backend the clock's.
  /// Unset: 50 million, and 10,000 more for each rank, or a million under `shapes_only`; on a real
  /// backend, none.
  std::optional<std::uint64_t> events{};
  /// Bytes of tensors in host memory: of all emulated ranks together, or of each real one. Past it
  /// the emulator gives no report, but a UsageError. Unset: three quarters of the machine's memory.
  std::optional<std::int64_t> memory{};
  /// The real time for which a rank's own code may run without a call. Unset: 30 s; on a real
  /// backend, the run's timeout, and at least a minute.
  std::optional<Duration> patience{};
};

/// What steers NCCL's choice of a plan; docs/plans.md has the forms of the texts.
struct Tuning {
  friend bool operator==(const Tuning&, const Tuning&) = default;

  std::string algorithms{};                   ///< As NCCL_ALGO.
  std::string protocols{};                    ///< As NCCL_PROTO.
  std::optional<int> min_channels{};          ///< As NCCL_MIN_NCHANNELS.
  std::optional<int> max_channels{};          ///< As NCCL_MAX_NCHANNELS.
  std::optional<std::int64_t> buffer_size{};  ///< As NCCL_BUFFSIZE.
  bool nvls = true;                           ///< As NCCL_NVLS_ENABLE.
  bool pat = true;                            ///< As NCCL_PAT_ENABLE.
  std::string release{};                      ///< Of NCCL, such as "2.29.2".
  /// The rings and trees of a real job, as `ranksim tuning` prints them from its log.
  std::string wiring{};
  /// What NCCL might have picked on other hardware, such as "tree,channels=4". The fields above
  /// come first.
  std::string variant{};
  /// A seed, with which the inputs of sums are moved as far as rounding could have moved them.
  std::optional<std::uint64_t> nudge{};
};

struct Options {
  int ranks = 2;
  std::optional<std::uint64_t> seed{};  ///< Unset: the flag's value in a test, else 0.
  /// For each call, and each wait on the store or a socket, that has no timeout of its own.
  Duration timeout = std::chrono::minutes(10);
  std::optional<Backend> backend{};  ///< Unset: the flag's value in a test, else the emulator.
  Algorithm algorithm{};
  Numerics numerics{};
  Cluster cluster{};
  StoreHost store{};
  /// How often the whole job starts again after a rank has crashed or thrown, as under torchrun.
  int restarts = 0;
  std::vector<Fault> faults{};
  std::optional<Expectation> expect{};
  bool strict = false;  ///< Turns warnings into errors.
  Checks checks{};
  Limits limits{};
  std::size_t stack_size = std::size_t{512} << 10U;  ///< Of each emulated rank, in bytes.
  /// On `nccl`, lets several ranks use one GPU: good for results, and useless for timing.
  bool share_gpu = false;
  Schedule schedule{};
  Tuning tuning{};
  /// Makes the emulator send every byte of start-up and of each call through its sockets.
  bool sockets_only = false;
  /// The virtual GPUs of a PyTorch program keep only the shapes of large tensors. A C++ program
  /// cannot have it, and uses meta tensors instead.
  bool shapes_only = false;
};

}  // namespace ranksim
