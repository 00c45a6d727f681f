#include "core/model/fault_spelling.hpp"

#include <fmt/format.h>

#include "core/support/text.hpp"

namespace ranksim {
namespace detail {
namespace {

using Kind = Fault::Kind;

/// In the largest unit that loses nothing.
std::string exact_duration(Duration duration) {
  constexpr std::array<std::pair<std::int64_t, std::string_view>, 3> units{
      {{1'000'000'000, "s"}, {1'000'000, "ms"}, {1000, "us"}}};
  for (const auto& [scale, unit] : units) {
    if (duration.count() % scale == 0) return fmt::format("{}{}", duration.count() / scale, unit);
  }
  return fmt::format("{}ns", duration.count());
}

std::vector<FaultArgument> link_arguments(const Fault::Terms& terms) {
  std::vector<FaultArgument> arguments{{"between", terms.ranks}};
  const auto& [latency, bandwidth, loss] = terms.link;
  if (latency) arguments.push_back({"latency", exact_duration(*latency)});
  if (bandwidth) arguments.push_back({"bandwidth", fmt::format("{}B/s", *bandwidth)});
  if (loss != 0) arguments.push_back({"loss", loss});
  return arguments;
}

std::vector<FaultArgument> own_arguments(const Fault::Terms& terms) {
  const auto rank = [&](std::size_t index) { return std::int64_t{terms.ranks.at(index)}; };
  switch (terms.kind) {
    case Kind::crash:
    case Kind::hang:
    case Kind::nan: return {{"rank", rank(0)}};
    case Kind::host_down: return {{"host", std::int64_t{terms.host}}};
    case Kind::slow: return {{"rank", rank(0)}, {"factor", terms.factor}};
    case Kind::partition:
      if (terms.one_way) return {{"ranks", terms.ranks}, {"one_way", true}};
      return {{"ranks", terms.ranks}};
    case Kind::reset: return {{"between", terms.ranks}};
    case Kind::link: return link_arguments(terms);
    case Kind::corrupt: return {{"from", rank(0)}, {"to", rank(1)}};
    case Kind::store_down: return {};
    case Kind::random: break;
  }
  std::vector<std::string_view> names;
  names.reserve(terms.kinds.size());
  for (const Kind kind : terms.kinds) names.push_back(name_of(kind));
  if (names.empty()) return {{"count", std::int64_t{terms.count}}};
  return {{"count", std::int64_t{terms.count}}, {"kinds", names}};
}

struct Spell {
  std::string operator()(const std::vector<int>& ranks) const {
    if (ranks.size() > 2) return fmt::format("[{}]", format_ranges(ranks));
    return fmt::format("[{}]", fmt::join(ranks, ", "));
  }
  std::string operator()(const std::vector<std::string_view>& words) const {
    return fmt::format("[{}]", fmt::join(words, ", "));
  }
  template <class Plain>
  std::string operator()(const Plain& value) const {
    return fmt::format("{}", value);
  }
};

}  // namespace

std::vector<FaultArgument> arguments_of(const Fault& fault) {
  const Fault::Terms& terms = fault.terms();
  std::vector<FaultArgument> arguments = own_arguments(terms);
  if (const auto& start = terms.start) {
    const std::string_view key = fault_start_names.at(static_cast<std::size_t>(start->kind));
    if (start->kind == Fault::Start::Kind::at) {
      arguments.push_back({key, exact_duration(Duration(start->value))});
    } else {
      arguments.push_back({key, start->value});
    }
  }
  if (terms.duration) arguments.push_back({"for", exact_duration(*terms.duration)});
  return arguments;
}

}  // namespace detail

std::string_view name_of(Fault::Kind kind) {
  return detail::fault_names.at(static_cast<std::size_t>(kind));
}

std::string Fault::to_string() const {
  std::string text;
  for (const auto& [key, value] : detail::arguments_of(*this)) {
    text +=
        fmt::format("{}{}: {}", text.empty() ? "" : ", ", key, std::visit(detail::Spell{}, value));
  }
  return fmt::format("{}: {{{}}}", name_of(kind()), text);
}

}  // namespace ranksim
