#include "scenarios/language/run_options.hpp"

#include <algorithm>

#include "core/model/options.hpp"
#include "core/support/text.hpp"
#include "scenarios/language/rank_set.hpp"

namespace ranksim::scenarios {
namespace {

/// Reads the options whose keys begin with `prefix` from the map that has them.
// NOLINTNEXTLINE(misc-no-recursion): as deep as keys have dots
void read_map(const Fields& fields, const std::string& prefix, Options& options) {
  for (const std::string_view key : option_keys(prefix)) {
    const auto value = fields.find(key);
    const std::string path = prefix + std::string(key);
    if (!value || path == "ranks") continue;
    const auto option = std::ranges::find(detail::all_options(), path, &detail::Option::key);
    if (option == detail::all_options().end()) {
      read_map(Fields(*value, option_keys(path + ".")), path + ".", options);
    } else {
      option->set(options,
                  value->parsed([&](std::string_view text) { return option->parse(text); }));
    }
  }
}

Expectation read_expectation(Value value, const Options& options) {
  const Fields fields(value, {"finding", "culprits"});
  Expectation expectation{
      .finding = std::string(finding_kinds()[fields.require("finding").choice(finding_kinds())])};
  if (std::ranges::count(options.checks.drop, expectation.finding) > 0)
    refuse(value.site(), "expect: no run can find '{}', since 'checks' drops it",
           expectation.finding);
  if (const auto culprits = fields.find("culprits"))
    expectation.culprits = RankSet(*culprits, options.ranks).expand();
  return expectation;
}

/// `{add: [precision], drop: [pairing]}`, `{precision: true}` or `[precision, -pairing]`.
Checks read_checks(Value value) {
  Checks checks;
  const auto note = [&](Value name, std::string_view text, bool is_added) {
    const std::string word = detail::lowercase(text);
    if (std::ranges::count(optional_checks(), word) == 0) {
      if (std::ranges::count(finding_kinds(), word) > 0)
        refuse(name.site(), "checks: '{}' is always on, since no run could pass with one", word);
      refuse(name.site(), "checks: there is no {}{}", detail::quote(text),
             suggest(word, optional_checks()));
    }
    if (std::ranges::count(is_added ? checks.drop : checks.add, word) > 0)
      refuse(name.site(), "checks: '{}' is both added and dropped", word);
    std::vector<std::string>& list = is_added ? checks.add : checks.drop;
    if (std::ranges::count(list, word) > 0)
      refuse(name.site(), "checks: '{}' is there twice", word);
    list.push_back(word);
  };
  if (value.is_null()) return checks;
  if (!value.is_map()) {
    for (const Value& name : value.one_or_more()) {
      const bool is_dropped = name.text().starts_with('-');
      note(name, std::string_view(name.text()).substr(is_dropped ? 1 : 0), !is_dropped);
    }
    return checks;
  }
  for (const auto& [key, setting] : value.node().entries) {
    const Value names(*setting, key->text);
    if (key->text != "add" && key->text != "drop") {
      if (names.is_list()) {
        refuse(key->site, "checks has no key {}{}", detail::quote(key->text),
               suggest(key->text, std::to_array<std::string_view>({"add", "drop"})));
      }
      note(Value(*key, "checks"), key->text, names.flag());
      continue;
    }
    for (const Value& name : names.one_or_more()) note(name, name.text(), key->text == "add");
  }
  return checks;
}

}  // namespace

std::vector<std::string_view> option_keys(std::string_view prefix) {
  std::vector<std::string_view> keys;
  for (const detail::Option& option : detail::all_options()) {
    if (option.picks_backend || !option.key.starts_with(prefix)) continue;
    const std::string_view rest = option.key.substr(prefix.size());
    const std::string_view key = rest.substr(0, rest.find('.'));
    if (std::ranges::count(keys, key) == 0) keys.push_back(key);
  }
  return keys;
}

Options read_options(const Fields& scenario, int ranks) {
  Options options{.ranks = ranks};
  detail::validate(options);
  read_map(scenario, "", options);
  if (const auto faults = scenario.find("faults"); faults && !faults->is_null())
    options.faults = read_faults(*faults, options);
  if (const auto checks = scenario.find("checks")) options.checks = read_checks(*checks);
  if (const auto expect = scenario.find("expect"))
    options.expect = read_expectation(*expect, options);
  return options;
}

}  // namespace ranksim::scenarios
