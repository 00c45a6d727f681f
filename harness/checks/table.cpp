#include "harness/checks/table.hpp"

#include <algorithm>
#include <ranksim/run.hpp>

#include "core/support/assert.hpp"
#include "core/support/reject.hpp"
#include "core/support/tables.hpp"
#include "core/support/text.hpp"
#include "harness/state/settings.hpp"
#include "real/launch/refusals.hpp"

namespace ranksim {
namespace harness {
namespace {

bool can_find(const FindingKind& kind, const Options& options) {
  return !is_real(options) || kind.reach == Reach::all_backends;
}

void require_known(std::span<const std::string_view> names, std::string_view name,
                   std::string_view field) {
  if (std::ranges::count(names, name) > 0) return;
  detail::reject({}, "options: expected {} to be {}, got {}", field, detail::format_choices(names),
                 detail::quote(name));
}

void require_findable(std::string_view name, std::string_view field, const Options& options) {
  if (lacks_values_for(name, options))
    detail::reject({}, "options: {} names {}, but shapes_only leaves no values for it", field,
                   name);
  const auto* const kind = std::ranges::find(finding_table, name, &FindingKind::name);
  if (kind == finding_table.end() || can_find(*kind, options)) return;
  throw real::Unsupported(
      fmt::format("options: {} names {}, which only the emulator checks for, and not {}", field,
                  name, name_of(*options.backend)));
}

}  // namespace

const FindingKind& kind_of(const Finding& finding) {
  const auto* const kind = std::ranges::find(finding_table, finding.kind, &FindingKind::name);
  RANKSIM_ASSERT(kind != finding_table.end());
  return *kind;
}

std::vector<std::unique_ptr<Check>> make_checks(const Options& options) {
  std::vector<std::unique_ptr<Check>> checks;
  for (const FindingKind& kind : finding_table) {
    if (kind.make != nullptr && !is_dropped(kind.name, options) && can_find(kind, options))
      checks.push_back(kind.make(options));
  }
  for (MakeCheck* const make : supporting_checks) checks.push_back(make(options));
  std::erase(checks, nullptr);
  return checks;
}

std::vector<std::string> unchecked_kinds(const Options& options) {
  std::vector<std::string> unchecked;
  for (const FindingKind& kind : finding_table) {
    const bool is_out_of_reach = is_real(options) && kind.reach == Reach::seen_only_emulated;
    if ((is_out_of_reach && !is_dropped(kind.name, options)) ||
        lacks_values_for(kind.name, options))
      unchecked.emplace_back(kind.name);
  }
  return unchecked;
}

void validate_kinds(const Options& options) {
  if (options.expect) {
    require_known(finding_kinds(), options.expect->finding, "expect.finding");
    require_findable(options.expect->finding, "expect", options);
  }
  for (const std::string& name : options.checks.add) {
    require_known(optional_checks(), name, "checks.add");
    require_findable(name, "checks.add", options);
  }
  for (const std::string& name : options.checks.drop) {
    require_known(optional_checks(), name, "checks.drop");
    if (is_added(name, options))
      detail::reject({}, "options: expected {} in checks.add or in checks.drop, got both", name);
  }
}

}  // namespace harness

std::span<const std::string_view> finding_kinds() {
  static constexpr auto names = detail::names_in(harness::finding_table);
  return names;
}

std::span<const std::string_view> optional_checks() {
  static const std::vector<std::string_view> names = [] {
    std::vector<std::string_view> optional;
    for (const harness::FindingKind& kind : harness::finding_table) {
      if (kind.is_optional) optional.push_back(kind.name);
    }
    optional.push_back(harness::line_order_check);
    return optional;
  }();
  return names;
}

}  // namespace ranksim
