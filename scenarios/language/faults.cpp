#include "scenarios/language/faults.hpp"

#include <algorithm>
#include <ranksim/errors.hpp>

#include "core/model/fault_rules.hpp"
#include "core/model/fault_spelling.hpp"
#include "core/numerics/convert.hpp"
#include "core/support/text.hpp"
#include "scenarios/language/rank_set.hpp"

namespace ranksim::scenarios {
namespace {

using Kind = Fault::Kind;
using detail::fault_names;

std::vector<std::string_view> keys_of(Kind kind) {
  switch (kind) {
    case Kind::crash:
    case Kind::hang:
    case Kind::nan: return {"rank"};
    case Kind::host_down: return {"host"};
    case Kind::slow: return {"rank", "factor"};
    case Kind::partition: return {"ranks", "one_way"};
    case Kind::reset: return {"between"};
    case Kind::link: return {"between", "latency", "bandwidth", "loss"};
    case Kind::corrupt: return {"from", "to"};
    case Kind::random: return {"count", "kinds"};
    case Kind::store_down: break;
  }
  return {};
}

LinkFault read_link_fault(const Fields& fields) {
  LinkFault change;
  if (const auto latency = fields.find("latency")) change.latency = latency->duration();
  if (const auto bandwidth = fields.find("bandwidth")) change.bandwidth = bandwidth->bandwidth();
  if (const auto loss = fields.find("loss")) {
    change.loss = loss->share().value_or(-1);
    if (change.loss < 0 || change.loss > 1)
      loss->expected("a share from 0 to 1, such as 0.01 or 1%");
  }
  return change;
}

Fault read_random(const Fields& fields, Site site) {
  std::vector<Kind> kinds;
  if (const auto names = fields.find("kinds")) {
    for (const Value& name : names->one_or_more())
      kinds.push_back(
          static_cast<Kind>(name.choice(std::span(fault_names).first(fault_names.size() - 1))));
    if (kinds.empty()) refuse(names->site(), "kinds: expected 1 kind or more, got none");
  }
  const auto count = fields.find("count");
  return Fault::random(count ? count->small_integer(1, detail::random_faults_max) : 1, kinds, site);
}

Fault read_effect(Kind kind, const Fields& fields, int ranks, Site site) {
  const auto rank = [&](std::string_view key) {
    return fields.require(key).small_integer(0, ranks - 1);
  };
  std::vector<int> ends;
  if (kind == Kind::reset || kind == Kind::link) {
    const Value between = fields.require("between");
    ends = RankSet(between, ranks).expand();
    if (ends.size() != 2)
      refuse(between.site(), "between: expected two ranks, such as [0, 1], got {}", ends.size());
  }
  switch (kind) {
    case Kind::crash: return Fault::crash(rank("rank"), site);
    case Kind::hang: return Fault::hang(rank("rank"), site);
    case Kind::nan: return Fault::nan(rank("rank"), site);
    case Kind::host_down: return Fault::host_down(fields.require("host").small_integer(), site);
    case Kind::slow: {
      const int slowed = rank("rank");
      return Fault::slow(slowed, detail::to_double(fields.require("factor").number()), site);
    }
    case Kind::partition: {
      const auto one_way = fields.find("one_way");
      const std::vector<int> cut_off = RankSet(fields.require("ranks"), ranks).expand();
      return Fault::partition(cut_off, one_way && one_way->flag(), site);
    }
    case Kind::reset: return Fault::reset(ends[0], ends[1], site);
    case Kind::link: return Fault::link(ends[0], ends[1], read_link_fault(fields), site);
    case Kind::corrupt: {
      const int from = rank("from");
      return Fault::corrupt(from, rank("to"), site);
    }
    case Kind::random: return read_random(fields, site);
    case Kind::store_down: break;
  }
  return Fault::store_down(site);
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
  const auto* const name = std::ranges::find_if(
      fault_names, [&](std::string_view each) { return node.find(each) != nullptr; });
  if (name == fault_names.end()) {
    const auto stranger = std::ranges::find_if(node.entries, [](const Node::Entry& entry) {
      return std::ranges::count(with_timing({}), entry.key->text) == 0;
    });
    if (stranger == node.entries.end()) item.expected("a fault, such as crash");
    const Node& key = *stranger->key;
    refuse(key.site, "there is no fault {}{}", detail::quote(key.text),
           suggest(key.text, fault_names));
  }
  const auto kind = static_cast<Kind>(name - fault_names.begin());
  const Fields beside(Value(node, "a fault"), with_timing({*name}));
  const Fields inside(beside.require(*name), with_timing(keys_of(kind)));
  return read_timing(
      read_timing(read_effect(kind, inside, ranks, node.find(*name)->key->site), inside), beside);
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
