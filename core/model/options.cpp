#include "core/model/options.hpp"

#include <climits>
#include <cmath>
#include <utility>

#include "core/model/faults.hpp"
#include "core/model/option_names.hpp"
#include "core/support/reject.hpp"
#include "core/support/text.hpp"

namespace ranksim {

std::string_view name_of(Backend backend) {
  return detail::names_of_all<Backend>.at(static_cast<std::size_t>(backend));
}

namespace detail {
namespace {

/// In the largest unit that loses nothing.
std::string exact_size(std::int64_t bytes) {
  for (const auto& [shift, unit] : {std::pair{30, "GiB"}, {20, "MiB"}, {10, "KiB"}}) {
    if (bytes != 0 && bytes % (1 << shift) == 0) return fmt::format("{}{}", bytes >> shift, unit);
  }
  return fmt::format("{}", bytes);
}

/// The rule that the value breaks, if any, and the value.
struct BrokenRule {
  using Result = std::optional<std::pair<std::string, std::string>>;

  Result operator()(bool) const { return {}; }
  Result operator()(std::integral auto value) const {
    if (option.type != Option::Type::integer && option.type != Option::Type::size) return {};
    const bool is_bounded = option.high < INT_MAX;
    const bool is_over = option.high != integer_max && std::cmp_greater(value, option.high);
    if (!is_over && std::cmp_greater_equal(value, option.low)) return {};
    return {
        {is_bounded || is_over ? fmt::format("from {} to {}", option.low, option.high) : "above 0",
         std::to_string(value)}};
  }
  Result operator()(const std::string& text) const {
    try {
      option.check(text);
    } catch (const BadValue& bad) {
      return {{bad.expected, quote(text) + bad.hint}};
    }
    return {};
  }
  Result operator()(double value) const {
    return value > 0 ? Result() : Result({"above 0", fmt::format("{}", value)});
  }
  Result operator()(Duration value) const {
    const bool may_be_zero = option.type != Option::Type::timeout;
    if (value >= Duration(may_be_zero ? 0 : 1)) return {};
    return {{may_be_zero ? "0 or more" : "above 0", format_duration(value)}};
  }
  Result operator()(Jitter value) const {
    if (value.share >= 0 && std::isfinite(value.share)) return (*this)(value.time);
    return {{"finite, and 0 or more", fmt::format("{}", value.share)}};
  }

  const Option& option;
};

}  // namespace

Setting Option::parse(std::string_view text) const {
  switch (type) {
    case Type::flag: return parse_switch(text);
    case Type::integer: return parse_integer(text, low, high);
    case Type::seed: return parse_seed(text);
    case Type::size: return parse_size(text, low, high);
    case Type::duration: return parse_duration(text);
    case Type::timeout: return parse_timeout(text);
    case Type::bandwidth: return parse_bandwidth(text);
    case Type::jitter: return parse_jitter(text);
    case Type::text: check(text); return std::string(text);
    case Type::choice: break;
  }
  return static_cast<std::int64_t>(parse_choice(text, words));
}

std::string Option::spell(const Setting& setting) const {
  return std::visit(
      [this]<class Value>(const Value& value) -> std::string {
        if constexpr (std::is_same_v<Value, Duration>) {
          return value == no_timeout ? "none" : exact_duration(value);
        } else if constexpr (std::is_same_v<Value, Jitter>) {
          return value.share == 0 ? exact_duration(value.time)
                                  : fmt::format("{}%", 100 * value.share);
        } else if constexpr (std::is_same_v<Value, std::string>) {
          return value;
        } else if constexpr (std::is_same_v<Value, double>) {
          return fmt::format("{}GB/s", value / 1e9);
        } else {
          if (type == Type::choice) return std::string(words[static_cast<std::size_t>(value)]);
          return type == Type::size ? exact_size(static_cast<std::int64_t>(value))
                                    : fmt::format("{}", value);
        }
      },
      setting);
}

void Option::require_valid(const Setting& setting, std::string_view prefix) const {
  if (const auto broken = std::visit(BrokenRule{*this}, setting))
    reject({}, "{}expected {} to be {}, got {}", prefix, key, broken->first, broken->second);
}

void validate(const Options& options) {
  for (const Option& option : all_options()) {
    if (const auto setting = option.get(options)) option.require_valid(*setting, "options: ");
  }
  Tuning pins = options.tuning;
  pins.nudge.reset();
  pins.variant.clear();
  if (options.algorithm != Algorithm::automatic && pins != Tuning{}) {
    reject({}, "options: algorithm: {} fixes the whole plan, so it cannot go with tuning",
           names_of_all<Algorithm>.at(static_cast<std::size_t>(options.algorithm)));
  }
  if (options.backend == Backend::nccl &&
      (!(pins.release + pins.wiring + options.tuning.variant).empty() || options.tuning.nudge)) {
    reject({},
           "options: NCCL finds its own rings and trees, so the nccl backend takes no "
           "tuning.release, tuning.wiring, tuning.variant or tuning.nudge");
  }
  for (const Fault& fault : options.faults) validate(fault, options);
  if (!options.expect || !options.expect->culprits) return;
  for (const int culprit : *options.expect->culprits) {
    if (culprit < 0 || culprit >= options.ranks) {
      reject({}, "options: expected expect.culprits to be from 0 to {}, got {}", options.ranks - 1,
             culprit);
    }
  }
}

Duration patience_of(const Options& options) {
  using namespace std::chrono_literals;
  return options.limits.patience.value_or(
      is_real(options) ? std::max<Duration>(options.timeout, 1min) : 30s);
}

std::uint64_t event_budget(const Options& options) {
  // A step of a model at its real size takes tens of thousands on each rank.
  const std::uint64_t for_each_rank = options.shapes_only ? 1'000'000 : 10'000;
  return options.limits.events.value_or(
      50'000'000 + (for_each_rank * static_cast<std::uint64_t>(options.ranks)));
}

}  // namespace detail
}  // namespace ranksim
