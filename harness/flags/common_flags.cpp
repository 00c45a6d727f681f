#include "harness/flags/common_flags.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "core/support/reject.hpp"
#include "core/support/text.hpp"
#include "harness/recording/whole_file.hpp"
#include "harness/report/terminal.hpp"
#include "harness/search/search.hpp"
#include "harness/search/task_links.hpp"

namespace ranksim::harness {
namespace {

using namespace detail;

const char* value_name(Option::Type type) {
  switch (type) {
    case Option::Type::flag: return "";
    case Option::Type::integer: return "N";
    case Option::Type::seed: return "S";
    case Option::Type::size: return "SIZE";
    case Option::Type::duration:
    case Option::Type::timeout: return "TIME";
    case Option::Type::choice: return "NAME";
    case Option::Type::text: return "TEXT";
    case Option::Type::bandwidth:
    case Option::Type::jitter: break;
  }
  return "VALUE";
}

bool is_for(OptionFlags::Use use, const Option& option) {
  using Use = OptionFlags::Use;
  if (use == Use::test) return option.is_for_tests;
  return use == Use::run || option.picks_backend == (use == Use::backend_only);
}

}  // namespace

void OptionFlags::add_to(Flags& flags, Use use) {
  for (const Option& option : all_options()) {
    if (option.flag.empty() || !is_for(use, option)) continue;
    std::string help(option.help.substr(0, option.help.size() - 1));
    if (!option.words.empty()) help += ": " + format_choices(option.words);
    if (!option.if_unset.empty()) help += fmt::format(" (default: {})", option.if_unset);
    flags.push_back({std::string(option.flag), value_name(option.type), std::move(help),
                     [this, &option](const std::string& text) {
                       option.parse(text);
                       given_[&option] = text;
                     }});
  }
}

void OptionFlags::apply(Options& options) const {
  for (const auto& [option, text] : given_) option->set(options, option->parse(text));
}

void OptionFlags::fill_in(Options& options) const {
  for (const auto& [option, text] : given_) {
    if (option->get({}) || !option->get(options)) option->set(options, option->parse(text));
  }
}

void OptionFlags::replace(std::string_view key, const std::string& text) {
  const Option* const option = &*std::ranges::find(all_options(), key, &Option::key);
  given_.erase(option);
  if (!text.empty()) given_[option] = text;
}

Options OptionFlags::values() const {
  Options options;
  apply(options);
  return options;
}

bool OptionFlags::has(std::string_view key) const {
  return std::ranges::any_of(given_, [&](const auto& each) { return each.first->key == key; });
}

std::optional<int> OptionFlags::ranks() const {
  return has("ranks") ? std::optional(values().ranks) : std::nullopt;
}

std::string OptionFlags::words(std::uint64_t seed) const {
  std::string words = fmt::format(" --seed {}", seed);
  for (const auto& [option, text] : given_) {
    if (option->type == Option::Type::seed) continue;
    words += fmt::format(" {}", option->flag);
    if (option->type != Option::Type::flag) words += " " + shell_word(text);
  }
  return words;
}

void SearchFlags::add_to(Flags& flags, std::string seeds_help) {
  const auto seeds = [this](const std::string& text) {
    options.seeds = static_cast<std::uint64_t>(parse_integer(text, 1));
    has_seeds = true;
  };
  const auto folder = [](const std::string& text) {
    // It is made only for a failure, which is too late to learn that it cannot be.
    require_writable_folder(text);
    return text;
  };
  const auto plans = [this](const std::string& text) {
    options.plans = static_cast<std::uint64_t>(parse_integer(text, 2));
  };
  flags.push_back({"--seeds", "N", std::move(seeds_help), seeds});
  flags.push_back({.names = "--plans",
                   .value = "N",
                   .help = "Search so many of NCCL's orders of summing, in place of seeds",
                   .take = plans,
                   .excludes = "--seeds"});
  flags.push_back({"--no-guide", "", "Pick no seed by what earlier runs did",
                   [this](const std::string&) { options.guided = false; }});
  add_shard_flags(flags);
  flags.push_back({.names = "-j,--jobs",
                   .value = "J",
                   .help = "A search's runs at once (default: one for each core)",
                   .take = into(options.jobs, between(1, search_jobs_max))});
  flags.push_back({.names = "--record-dir",
                   .value = "DIR",
                   .help = "For a failure's files that have no path (default: ranksim-failures)",
                   .take = into(options.record_dir, folder)});
}

void SearchFlags::add_shard_flags(Flags& flags) {
  const auto shard = [this](const std::string& text) {
    using Mode = Sharding::Mode;
    mode_ = text == "auto" ? Mode::launcher : text == "none" ? Mode::none : Mode::shard;
    if (mode_ == Mode::shard) shard_ = Shard::parse(text);
  };
  flags.push_back({"--shard", "I/N",
                   "Search only this share of the seeds; auto shares them under mpirun or srun",
                   shard});
  flags.push_back(path_flag("--shard-dir", "For the file of --shard I/N (default: ranksim-shards)",
                            shard_dir_));
  flags.back().value = "DIR";
  flags.push_back(
      path_flag("--merge", "Report the whole search from its shards' files", merged_dir_));
  flags.back().value = "DIR";
}

void SearchFlags::require_consistent(bool searches_seeds) const {
  const bool is_shard = mode_ == Sharding::Mode::shard;
  if (is_shard && !merged_dir_.empty())
    reject({},
           "--shard and --merge: expected one of them, since a merge makes no share of the runs");
  if (!is_shard && merged_dir_.empty() && !shard_dir_.empty())
    reject({}, "--shard-dir: expected --shard I/N too");
  for (const auto& [flag, is_given] : {std::pair{"--shard", is_shard},
                                       {"--merge", !merged_dir_.empty()},
                                       {"--no-guide", !options.guided}}) {
    if (is_given && !searches_seeds) reject({}, "{}: expected a search with --seeds", flag);
  }
}

Sharding SearchFlags::sharding(Sharding::Mode unasked) const {
  if (!merged_dir_.empty()) return {.mode = Sharding::Mode::merge, .folder = merged_dir_};
  Sharding sharding{mode_.value_or(unasked), shard_};
  if (!shard_dir_.empty()) sharding.folder = shard_dir_;
  if (sharding.mode == Sharding::Mode::launcher) {
    const auto job = options.plans == 0 ? TaskLinks::find_job() : std::nullopt;
    if (!job) return {};
    sharding.job = *job;
  }
  return sharding;
}

Flag SearchFlags::no_shrink_flag() {
  return {"--no-shrink", "", "Show the first failure as it is",
          [this](const std::string&) { options.shrink = false; }};
}

void add_picture_flags(Flags& flags, std::string& trace, std::string& html) {
  flags.push_back(path_flag("--trace", "Write Chrome trace JSON, for Perfetto", trace));
  flags.push_back(path_flag("--html", "Write a page with the timeline and the wait graph", html));
}

void add_replay_flags(Flags& flags, ReplayOptions& options) {
  const auto event = [](const std::string& text) {
    return static_cast<std::uint64_t>(parse_integer(text, 1));
  };
  flags.push_back({"--stop-at", "EVENT", "Show the ranks and the store after this event",
                   into(options.stop_at, event)});
  flags.push_back(
      switch_flag("--break", "Trap into gdb at the culprit's failing call", options.trap));
  add_picture_flags(flags, options.trace, options.html);
}

}  // namespace ranksim::harness
