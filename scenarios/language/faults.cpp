#include "core/model/faults.hpp"

#include <algorithm>
#include <ranksim/errors.hpp>

#include "core/model/quantity.hpp"
#include "core/numerics/convert.hpp"
#include "core/support/text.hpp"
#include "scenarios/language/rank_set.hpp"
#include "scenarios/language/run_options.hpp"

namespace ranksim::scenarios {
namespace {

using detail::FaultKey;
using detail::FaultType;

constexpr auto fault_names = detail::names_in(detail::fault_types);

std::vector<Fault::Kind> read_kinds(Value names) {
  std::vector<std::string_view> choices(fault_names.begin(), fault_names.end());
  std::erase(choices, name_of(Fault::Kind::random));
  std::vector<Fault::Kind> kinds;
  for (const Value& name : names.one_or_more()) {
    const std::string_view chosen = choices[name.choice(choices)];
    kinds.push_back(std::ranges::find(detail::fault_types, chosen, &FaultType::name)->kind);
  }
  if (kinds.empty()) refuse(names.site(), "kinds: expected 1 kind or more, got none");
  return kinds;
}

void read_argument(FaultKey key, Value value, int ranks, Fault::Terms& terms) {
  switch (key) {
    case FaultKey::rank:
    case FaultKey::from:
    case FaultKey::to: terms.ranks.push_back(value.small_integer(0, ranks - 1)); break;
    case FaultKey::ranks: terms.ranks = RankSet(value, ranks).expand(); break;
    case FaultKey::between:
      terms.ranks = RankSet(value, ranks).expand();
      if (terms.ranks.size() == 2) break;
      refuse(value.site(), "between: expected two ranks, such as [0, 1], got {}",
             terms.ranks.size());
    case FaultKey::host: terms.host = value.small_integer(); break;
    case FaultKey::factor: terms.factor = detail::to_double(value.number()); break;
    case FaultKey::one_way: terms.one_way = value.flag(); break;
    case FaultKey::latency: terms.link.latency = value.duration(); break;
    case FaultKey::bandwidth: terms.link.bandwidth = value.parsed(detail::parse_bandwidth); break;
    case FaultKey::loss:
      terms.link.loss =
          detail::parse_quantity(value.node().text, detail::Dimension::share).value_or(-1);
      if (terms.link.loss >= 0 && terms.link.loss <= 1) break;
      value.expected("a share from 0 to 1, such as 0.01 or 1%");
    case FaultKey::count: terms.count = value.small_integer(1, detail::random_faults_max); break;
    case FaultKey::kinds: terms.kinds = read_kinds(value); break;
  }
}

Fault read_effect(const FaultType& type, const Fields& fields, int ranks, Site site) {
  Fault::Terms terms{.kind = type.kind,
                     .count = type.takes(FaultKey::count) ? 1 : 0,
                     .file = site.file,
                     .line = site.line};
  for (const auto& [key, name, is_required] : detail::fault_keys) {
    if (!type.takes(key)) continue;
    if (const auto value = is_required ? fields.require(name) : fields.find(name))
      read_argument(key, *value, ranks, terms);
  }
  return Fault::from_terms(std::move(terms));
}

Fault read_timing(Fault fault, const Fields& fields) {
  if (const auto start = fields.at_most_one_of({"at", "before_call", "during_call", "at_event"})) {
    if (fault.terms().start)
      refuse(start->site(), "{}: this fault has a start already", start->name());
    const std::string_view key = start->name();
    fault = key == "at"            ? fault.at(start->duration())
            : key == "before_call" ? fault.before_call(start->integer(1))
            : key == "during_call" ? fault.during_call(start->integer(1))
                                   : fault.at_event(start->integer(1));
  }
  if (const auto duration = fields.find("for")) {
    if (fault.terms().duration) refuse(duration->site(), "for: this fault has a duration already");
    fault = fault.lasting(duration->duration());
  }
  return fault;
}

std::vector<std::string_view> with_timing(std::vector<std::string_view> keys) {
  std::ranges::copy(detail::fault_start_names, std::back_inserter(keys));
  keys.emplace_back("for");
  return keys;
}

/// Its timing may stand among its arguments, or beside it.
Fault read_fault(Value item, int ranks) {
  const Node node = item.as_verb("a fault, such as 'crash: {rank: 3, during_call: 4}'");
  const auto* const type = std::ranges::find_if(
      detail::fault_types, [&](const FaultType& each) { return node.find(each.name) != nullptr; });
  if (type == detail::fault_types.end()) {
    const auto stranger = std::ranges::find_if(node.entries, [](const Node::Entry& entry) {
      return std::ranges::count(with_timing({}), entry.key->text) == 0;
    });
    if (stranger == node.entries.end()) item.expected("a fault, such as crash");
    const Node& key = *stranger->key;
    refuse(key.site, "there is no fault {}{}", detail::quote(key.text),
           suggest(key.text, fault_names));
  }
  std::vector<std::string_view> keys;
  for (const detail::FaultKeyType& each : detail::fault_keys) {
    if (type->takes(each.key)) keys.push_back(each.name);
  }
  const Fields beside(Value(node, "a fault"), with_timing({type->name}));
  const Fields inside(beside.require(type->name), with_timing(keys));
  const Fault effect = read_effect(*type, inside, ranks, node.find(type->name)->key->site);
  return read_timing(read_timing(effect, inside), beside);
}

}  // namespace

std::vector<Fault> read_faults(Value faults, const Options& options) {
  std::vector<Fault> read;
  RankTally tally("faults");
  for (const Value& item : faults.list()) {
    read.push_back(read_fault(item, options.ranks));
    tally.add(std::ssize(read.back().terms().ranks), item.site());
    try {
      detail::validate(read.back(), options);
    } catch (const UsageError& error) {
      refuse(item.site(), "{}", error.what());
    }
  }
  return read;
}

}  // namespace ranksim::scenarios
