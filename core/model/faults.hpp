#pragma once

#include <array>
#include <ranksim/options.hpp>
#include <variant>

#include "core/support/tables.hpp"

// The kinds of fault. Their reading, printing, validation, random choice and shrinking follow this
// table, and so do the schema and the manual. What each does is the injectors' business.
namespace ranksim::detail {

inline constexpr int random_faults_max = 10'000;

/// An argument of a fault. Each stands for fields of `Fault::Terms`.
enum class FaultKey {
  rank,
  host,
  factor,
  ranks,
  one_way,
  between,
  latency,
  bandwidth,
  loss,
  from,
  to,
  count,
  kinds
};

struct FaultKeyType {
  FaultKey key;
  std::string_view name;
  bool is_required = false;
};

/// In the order in which they are printed.
inline constexpr auto fault_keys =
    std::to_array<FaultKeyType>({{FaultKey::rank, "rank", true},
                                 {FaultKey::host, "host", true},
                                 {FaultKey::factor, "factor", true},
                                 {FaultKey::ranks, "ranks", true},
                                 {FaultKey::one_way, "one_way"},
                                 {FaultKey::between, "between", true},
                                 {FaultKey::latency, "latency"},
                                 {FaultKey::bandwidth, "bandwidth"},
                                 {FaultKey::loss, "loss"},
                                 {FaultKey::from, "from", true},
                                 {FaultKey::to, "to", true},
                                 {FaultKey::count, "count"},
                                 {FaultKey::kinds, "kinds"}});
inline constexpr auto fault_start_names =
    std::to_array<std::string_view>({"at", "before_call", "during_call", "at_event"});

struct FaultType {
  enum class Target { process, host, network, data, store, other_faults };

  constexpr bool takes(FaultKey key) const { return keys.has(key); }
  constexpr bool is_between_two() const {
    return takes(FaultKey::between) || takes(FaultKey::from);
  }
  constexpr bool stops_ranks() const { return !lost_as.empty(); }
  /// Its ranks stand still until it heals.
  constexpr bool holds_ranks() const { return stops_ranks() && can_heal; }

  Fault::Kind kind;
  std::string_view name;
  EnumSet<FaultKey> keys;
  Target target;
  bool can_heal = true;
  /// It waits for something to act on, and unless it lasts, acts once.
  bool strikes_once = false;
  /// A real backend can inject it.
  bool has_signal = false;
  /// If it stops ranks: what they did, as in "rank 3 crashed".
  std::string_view lost_as{};
  /// Its share of random faults, in thousandths: a blend of large jobs' published failure counts.
  int weight = 0;
  std::string_view effect;
  std::string_view healing{};
};

inline constexpr auto fault_types = [] {
  using Kind = Fault::Kind;
  using Key = FaultKey;
  using Target = FaultType::Target;
  // clang-format off
  return std::to_array<FaultType>({
      {.kind = Kind::crash, .name = "crash", .keys = {Key::rank}, .target = Target::process,
       .can_heal = false, .has_signal = true, .lost_as = "crashed", .weight = 750,
       .effect = "The process dies, and runs no destructor or handler. Its unsent bytes are lost, "
                 "and its sockets reset."},
      {.kind = Kind::hang, .name = "hang", .keys = {Key::rank}, .target = Target::process,
       .has_signal = true, .lost_as = "hung", .weight = 120,
       .effect = "The process stops, while its kernel still accepts connections and fills buffers.",
       .healing = "The process continues."},
      {.kind = Kind::host_down, .name = "host_down", .keys = {Key::host}, .target = Target::host,
       .lost_as = "went down", .effect = "The host's ranks stop, and nothing reaches or leaves it.",
       .healing = "The host's ranks continue."},
      {.kind = Kind::slow, .name = "slow", .keys = {Key::rank, Key::factor},
       .target = Target::process, .has_signal = true, .weight = 10,
       .effect = "The rank's computing takes longer.",
       .healing = "The rest of the work goes at full speed."},
      {.kind = Kind::partition, .name = "partition", .keys = {Key::ranks, Key::one_way},
       .target = Target::network, .weight = 30,
       .effect = "The ranks are cut off from the others, and from the launcher's store. With "
                 "one_way, they still receive but cannot send.",
       .healing = "All that was held up arrives at once."},
      {.kind = Kind::reset, .name = "reset", .keys = {Key::between}, .target = Target::network,
       .strikes_once = true, .weight = 30,
       .effect = "The connections between two ranks are reset, or if there is none, the next one.",
       .healing = "Until then, each new connection is reset too."},
      {.kind = Kind::link, .name = "link", .keys = {Key::between, Key::latency, Key::bandwidth, Key::loss},
       .target = Target::network, .weight = 40,
       .effect = "The path between two ranks turns bad. A lost packet is sent again after 200 ms, "
                 "and then after twice as long each time, so no byte goes missing.",
       .healing = "New packets are healthy."},
      {.kind = Kind::corrupt, .name = "corrupt", .keys = {Key::from, Key::to},
       .target = Target::data, .strikes_once = true, .weight = 15,
       .effect = "One bit flips in the next tensor data that goes straight from one rank to the other.",
       .healing = "Until then, one bit flips in each transfer."},
      {.kind = Kind::nan, .name = "nan", .keys = {Key::rank}, .target = Target::data,
       .strikes_once = true, .weight = 5,
       .effect = "One input element of the rank's next call on floats becomes NaN.",
       .healing = "Until then, each call gets a NaN."},
      {.kind = Kind::store_down, .name = "store_down", .keys = {}, .target = Target::store,
       .effect = "The store's server resets its connections, and refuses new ones.",
       .healing = "It is back, with its keys."},
      {.kind = Kind::random, .name = "random", .keys = {Key::count, Key::kinds},
       .target = Target::other_faults, .effect = "The seed picks kinds, targets and moments.",
       .healing = "Each pick lasts that long."},
  });
  // clang-format on
}();

constexpr const FaultType& type_of(Fault::Kind kind) {
  return fault_types.at(static_cast<std::size_t>(kind));
}
inline const FaultType& type_of(const Fault& fault) { return type_of(fault.kind()); }

/// Throws a UsageError that says what the fault would need to fit a run with these options.
void validate(const Fault& fault, const Options& options);
/// Only for the ranks and the host that it names.
void validate_ranks(const Fault& fault, const Options& options);

/// The ranks that a fault names, or those of its host; ascending. None for the store's.
std::vector<int> ranks_hit_by(const Fault& fault, const Options& options);

struct FaultArgument {
  std::string_view key;
  std::variant<bool, std::int64_t, double, std::string, std::vector<int>,
               std::vector<std::string_view>>
      value;
};

/// In the words of scenario files, which reports use too, so that a fault can be pasted back.
std::vector<FaultArgument> arguments_of(const Fault& fault);

}  // namespace ranksim::detail
