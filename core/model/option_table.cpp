#include <climits>

#include "core/model/options.hpp"
#include "core/model/tuning_words.hpp"
#include "core/model/wiring_text.hpp"

namespace ranksim::detail {
namespace {

template <class Field>
std::optional<Setting> setting_of(const Field& field) {
  if constexpr (requires { field.has_value(); }) {
    return field ? setting_of(*field) : std::nullopt;
  } else if constexpr (std::is_enum_v<Field> || std::is_same_v<Field, int>) {
    return static_cast<std::int64_t>(field);
  } else if constexpr (std::is_same_v<Field, std::string>) {
    return field.empty() ? std::nullopt : std::optional<Setting>(field);
  } else {
    return field;
  }
}

template <class Field>
void assign(Field& field, const Setting& setting) {
  if constexpr (requires { field.has_value(); }) {
    assign(field.emplace(), setting);
  } else if constexpr (std::is_constructible_v<Field, Duration> ||
                       std::is_floating_point_v<Field> || std::is_same_v<Field, bool> ||
                       std::is_same_v<Field, std::string>) {
    field = std::get<Field>(setting);
  } else {
    const auto* const whole = std::get_if<std::int64_t>(&setting);
    field = whole != nullptr ? static_cast<Field>(*whole)
                             : static_cast<Field>(std::get<std::uint64_t>(setting));
  }
}

template <class Field>
constexpr void describe(Option& row, const Field*) {
  if constexpr (requires { Field().has_value(); }) {
    describe(row, static_cast<const Field::value_type*>(nullptr));
  } else if constexpr (std::is_enum_v<Field>) {
    row.words = names_of_all<Field>;
  } else if constexpr (std::is_same_v<Field, int>) {
    row.high = std::min<std::int64_t>(row.high, INT_MAX);
  }
}

/// `Path` leads from `Options` to the field.
template <auto... Path>
constexpr Option option(Option row) {
  using Field = std::remove_cvref_t<decltype((std::declval<Options&>().*....*Path))>;
  describe(row, static_cast<const Field*>(nullptr));
  if (row.type == Option::Type::size) row.high = std::min(row.high, size_max);
  row.get = [](const Options& options) { return setting_of((options.*....*Path)); };
  row.set = [](Options& options, const Setting& setting) { assign((options.*....*Path), setting); };
  return row;
}

template <auto Parse>
void checked_by(std::string_view text) {
  Parse(text);
}

using Type = Option::Type;

constexpr std::array option_table{
    option<&Options::ranks>({.key = "ranks",
                             .type = Type::integer,
                             .high = ranks_max,
                             .flag = "--ranks",
                             .is_for_tests = true,
                             .help = "How many ranks the job has."}),
    option<&Options::seed>(
        {.key = "seed",
         .type = Type::seed,
         .flag = "--seed",
         .is_for_tests = true,
         .help = "Decides the schedule and the faults' choices, and never the arithmetic.",
         .if_unset = "0"}),
    option<&Options::timeout>({.key = "timeout",
                               .type = Type::timeout,
                               .flag = "--timeout",
                               .help = "How long each call may take."}),
    option<&Options::backend>({.key = "backend",
                               .type = Type::choice,
                               .flag = "--backend",
                               .is_for_tests = true,
                               .picks_backend = true,
                               .help = "Where the ranks run.",
                               .if_unset = "emulator"}),
    option<&Options::share_gpu>({.key = "share_gpu",
                                 .type = Type::flag,
                                 .flag = "--share-gpu",
                                 .is_for_tests = true,
                                 .picks_backend = true,
                                 .help = "On nccl, lets several ranks use one GPU."}),
    option<&Options::schedule>(
        {.key = "schedule",
         .type = Type::choice,
         .flag = "--schedule",
         .help = "How the emulator orders what may happen in either order."}),
    option<&Options::sockets_only>(
        {.key = "sockets_only",
         .type = Type::flag,
         .flag = "--sockets-only",
         .is_for_tests = true,
         .help = "Makes the emulator take no shortcut, and send every byte through its sockets."}),
    option<&Options::algorithm>(
        {.key = "algorithm",
         .type = Type::choice,
         .help =
             "With auto, calls are planned as NCCL would; ring and tree fix one channel of that "
             "algorithm."}),
    option<&Options::numerics>(
        {.key = "numerics",
         .type = Type::choice,
         .help = "With nccl, avg scales each input first; with hccl, it sums and then divides."}),
    option<&Options::store>(
        {.key = "store",
         .type = Type::choice,
         .help = "Where the store lives: outside every rank, as under torchrun, or in rank 0."}),
    option<&Options::restarts>({.key = "restarts",
                                .type = Type::integer,
                                .low = 0,
                                .high = 10'000,
                                .help = "How often the whole job starts again after a failure."}),
    option<&Options::strict>({.key = "strict",
                              .type = Type::flag,
                              .flag = "--strict",
                              .is_for_tests = true,
                              .help = "Turns warnings into errors."}),
    option<&Options::stack_size>({.key = "stack_size",
                                  .type = Type::size,
                                  .low = 64 << 10,
                                  .high = 1 << 30,
                                  .help = "The stack of each emulated rank."}),

    option<&Options::limits, &Limits::time>(
        {.key = "limits.time",
         .type = Type::timeout,
         .help =
             "The time after which a run is stopped: virtual, or on a real backend the clock's."}),
    option<&Options::limits, &Limits::events>(
        {.key = "limits.events",
         .type = Type::integer,
         .help = "The events after which a run is stopped.",
         .if_unset = "50 million, and 10,000 more for each rank, or a million under `shapes_only`; "
                     "on a real backend, none"}),
    option<&Options::limits, &Limits::memory>(
        {.key = "limits.memory",
         .type = Type::size,
         .flag = "--memory",
         .help = "The most that tensors may take of the host's memory.",
         .if_unset = "three quarters of the machine's"}),
    option<&Options::limits, &Limits::patience>(
        {.key = "limits.patience",
         .type = Type::timeout,
         .flag = "--patience",
         .is_for_tests = true,
         .help = "How long a rank may run, in real time, without a call.",
         .if_unset = "30s; in a search of a scenario or a test, 5s; on a real backend, the "
                     "timeout, but at least 1min"}),

    option<&Options::tuning, &Tuning::algorithms>(
        {.key = "tuning.algorithms",
         .type = Type::text,
         .check = checked_by<parse_schemes>,
         .help = "The algorithms that a plan may have, as in NCCL_ALGO.",
         .if_unset = "all"}),
    option<&Options::tuning, &Tuning::protocols>(
        {.key = "tuning.protocols",
         .type = Type::text,
         .check = checked_by<parse_protocols>,
         .help = "The protocols that a plan may have, as in NCCL_PROTO.",
         .if_unset = "all"}),
    option<&Options::tuning, &Tuning::min_channels>(
        {.key = "tuning.min_channels",
         .type = Type::integer,
         .high = channels_max,
         .help = "The fewest channels that a group has, as in NCCL_MIN_NCHANNELS.",
         .if_unset = "1"}),
    option<&Options::tuning, &Tuning::max_channels>(
        {.key = "tuning.max_channels",
         .type = Type::integer,
         .high = channels_max,
         .help = "The most channels that a group has, as in NCCL_MAX_NCHANNELS.",
         .if_unset = "64"}),
    option<&Options::tuning, &Tuning::buffer_size>(
        {.key = "tuning.buffer_size",
         .type = Type::size,
         .low = 4 << 10,
         .high = 1 << 30,
         .help = "Twice the chunk of the Simple protocol, as in NCCL_BUFFSIZE.",
         .if_unset = "4MiB"}),
    option<&Options::tuning, &Tuning::nvls>(
        {.key = "tuning.nvls",
         .type = Type::flag,
         .help = "Whether a plan may sum in the switch, as in NCCL_NVLS_ENABLE."}),
    option<&Options::tuning, &Tuning::pat>(
        {.key = "tuning.pat",
         .type = Type::flag,
         .help = "Whether a plan may use PAT, as in NCCL_PAT_ENABLE."}),
    option<&Options::tuning, &Tuning::release>(
        {.key = "tuning.release",
         .type = Type::text,
         .check = checked_by<parse_release>,
         .help = "The release of NCCL, which decides how small calls are divided among channels.",
         .if_unset = "2.28"}),
    option<&Options::tuning, &Tuning::wiring>(
        {.key = "tuning.wiring",
         .type = Type::text,
         .check = checked_by<parse_wiring>,
         .help = "The rings and trees of a real job, as 'ranksim tuning' prints them from its log.",
         .if_unset = "those of the cluster"}),
    option<&Options::tuning, &Tuning::variant>(
        {.key = "tuning.variant",
         .type = Type::text,
         .check = checked_by<Variant::parse>,
         .flag = "--variant",
         .is_for_tests = true,
         .help = "Plans calls as on other hardware, such as tree,channels=4."}),
    option<&Options::tuning, &Tuning::nudge>(
        {.key = "tuning.nudge",
         .type = Type::seed,
         .help = "A seed that moves the inputs of sums as far as rounding could have."}),

    option<&Options::cluster, &Cluster::ranks_per_host>(
        {.key = "cluster.ranks_per_host",
         .type = Type::integer,
         .help = "The ranks on each host. They fill the hosts in order."}),
    option<&Options::cluster, &Cluster::intra_host, &Link::latency>(
        {.key = "cluster.intra_host.latency",
         .type = Type::duration,
         .help = "The time that a packet takes between two ranks of one host."}),
    option<&Options::cluster, &Cluster::intra_host, &Link::bandwidth>(
        {.key = "cluster.intra_host.bandwidth",
         .type = Type::bandwidth,
         .help = "The speed, each way, of each rank's own link to the other ranks of its host."}),
    option<&Options::cluster, &Cluster::inter_host, &Link::latency>(
        {.key = "cluster.inter_host.latency",
         .type = Type::duration,
         .help = "The time that a packet takes between two hosts."}),
    option<&Options::cluster, &Cluster::inter_host, &Link::bandwidth>(
        {.key = "cluster.inter_host.bandwidth",
         .type = Type::bandwidth,
         .help =
             "The speed, each way, of a host's one link to the others, which its ranks share."}),
    option<&Options::cluster, &Cluster::jitter>(
        {.key = "cluster.jitter",
         .type = Type::jitter,
         .help =
             "The most that the seed adds to a packet's latency: a share of it, or a duration."}),
    option<&Options::cluster, &Cluster::backlog>(
        {.key = "cluster.backlog",
         .type = Type::integer,
         .help = "Caps the queue of connections that each listener has yet to accept."}),
    option<&Options::cluster, &Cluster::overflow>(
        {.key = "cluster.overflow",
         .type = Type::choice,
         .help = "What a connection meets when that queue is full."}),
    option<&Options::cluster, &Cluster::start_skew>(
        {.key = "cluster.start_skew",
         .type = Type::duration,
         .help = "The latest that the seed starts a rank."}),
    option<&Options::cluster, &Cluster::socket_buffer>(
        {.key = "cluster.socket_buffer",
         .type = Type::size,
         .high = std::int64_t{1} << 60U,
         .help = "The bytes that a connection holds in one direction, written but not yet read."}),
    option<&Options::cluster, &Cluster::call_overhead>(
        {.key = "cluster.call_overhead",
         .type = Type::duration,
         .help = "What each call takes before it sends anything."}),
    option<&Options::cluster, &Cluster::gpu_memory>(
        {.key = "cluster.gpu_memory",
         .type = Type::size,
         .help = "The memory of each virtual GPU that a PyTorch program sees."}),
    option<&Options::shapes_only>(
        {.key = "shapes_only",
         .type = Type::flag,
         .flag = "--shapes-only",
         .help = "A PyTorch program's virtual GPUs keep no values of large tensors."}),
};

}  // namespace

std::span<const Option> all_options() { return option_table; }

}  // namespace ranksim::detail
