#include "harness/state/kinds.hpp"

#include <algorithm>
#include <array>
#include <ranksim/run.hpp>

#include "core/support/reject.hpp"
#include "core/support/text.hpp"
#include "real/real.hpp"

namespace ranksim {
namespace {

struct Kind {
  std::string_view name;
  /// Without the others, a run that has not done its work could pass.
  bool is_optional;
  std::string_view help;
};

constexpr std::array<Kind, 26> kinds{{
    {"mismatch", false, "make the same calls, with the same arguments, on every rank of the group"},
    {"unmatched_call", false,
     "look for a call under a condition, or a loop whose length differs between ranks"},
    {"deadlock", false, "make these calls in one order on every rank"},
    {"late_rank", false, "give this call a longer timeout, or share out the work before it"},
    {"rank_lost", false, "catch CommError and call regroup(), or allow restarts"},
    {"network", false, "allow a longer timeout, or catch the error and retry or regroup"},
    {"store_lost", false, "catch NetworkError and ask for store() again, or allow restarts"},
    {"buffer_race", true, "wait for the call first, or give it a tensor of its own"},
    {"corruption", true,
     "compare checksums across ranks, and discard() and retry where they differ"},
    {"divergence", true, "look for a local update, or a seed or input that differs between ranks"},
    {"shared_gpu", false,
     "call torch.cuda.set_device(local_rank) before the first tensor or collective"},
    {"no_group", true,
     "call init_process_group on every rank, with the RANK and WORLD_SIZE that it is given"},
    {"usage", false, ""},
    {"exception", false, ""},
    {"check_failed", false, ""},
    {"limit", false, "look for endless polling, or raise the limit"},
    {"nondeterminism", true,
     "take time from now() and numbers from random(), and keep no state between runs"},
    {"non_finite", true,
     "check for it on every rank, agree by an all_reduce, and skip the step together"},
    {"overflow", true, "scale the inputs down first, as avg does, or reduce in float32"},
    {"precision", true, "reduce in a wider dtype; `ranksim precision` compares them"},
    {"pairing", true, "go through the tensors in one order on every rank"},
    {"group_order", true, "issue the calls of all groups in one order on every rank"},
    {"stale_key", true, "put attempt(), or a round that all ranks agree on, into the key"},
    {"sampler", true, "give every rank the same size, options and epoch"},
    {"straggler", true, "look at that rank's machine, or share out the work more evenly"},
    {"unfired_fault", true, "start it sooner, or aim it at ranks that talk to each other"},
}};

std::vector<std::string_view> names_of(bool only_optional) {
  std::vector<std::string_view> names;
  for (const Kind& kind : kinds) {
    if (kind.is_optional || !only_optional) names.push_back(kind.name);
  }
  return names;
}

void require_among(std::span<const std::string_view> names, std::string_view name,
                   std::string_view field) {
  if (std::ranges::count(names, name) > 0) return;
  detail::reject({}, "options: expected {} to be {}, got {}", field, detail::format_choices(names),
                 detail::quote(name));
}

}  // namespace

std::span<const std::string_view> finding_kinds() {
  static const std::vector<std::string_view> names = names_of(false);
  return names;
}

std::span<const std::string_view> optional_checks() {
  static const std::vector<std::string_view> names = [] {
    std::vector<std::string_view> all = names_of(true);
    all.push_back(harness::line_order_check);
    return all;
  }();
  return names;
}

std::string_view harness::usual_help(std::string_view kind) {
  return std::ranges::find(kinds, kind, &Kind::name)->help;
}

bool harness::can_find(std::string_view kind, const Options& options) {
  constexpr std::array<std::string_view, 10> emulated_only{
      "buffer_race", "corruption", "nondeterminism", "non_finite", "overflow",
      "precision",   "stale_key",  "shared_gpu",     "no_group",   "straggler"};
  return !is_real(options) || std::ranges::count(emulated_only, kind) == 0;
}

std::vector<std::string> harness::unchecked_kinds(const Options& options) {
  // The others take faults or programs that a real backend refuses, or are off by default.
  std::vector<std::string> unchecked{"buffer_race", "non_finite", "overflow",
                                     "precision",   "stale_key",  "straggler"};
  std::erase_if(unchecked, [&](const std::string& kind) {
    return can_find(kind, options) || std::ranges::count(options.checks.drop, kind) > 0;
  });
  return unchecked;
}

void harness::validate_kinds(const Options& options) {
  const auto require_findable = [&](std::string_view kind, std::string_view field) {
    if (can_find(kind, options)) return;
    throw real::Unsupported(
        fmt::format("options: {} names {}, which only the emulator checks for, and not {}", field,
                    kind, name_of(*options.backend)));
  };
  if (options.expect) require_findable(options.expect->finding, "expect");
  for (const std::string& name : options.checks.add) require_findable(name, "checks.add");

  if (options.expect) require_among(finding_kinds(), options.expect->finding, "expect.finding");
  for (const std::string& name : options.checks.add)
    require_among(optional_checks(), name, "checks.add");
  for (const std::string& name : options.checks.drop) {
    require_among(optional_checks(), name, "checks.drop");
    if (std::ranges::count(options.checks.add, name) > 0)
      detail::reject({}, "options: expected {} in checks.add or in checks.drop, got both", name);
  }
}

}  // namespace ranksim
