#include "tests/fuzz/target.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <set>

#include "tests/support/command.hpp"

namespace ranksim::fuzz {

void require(bool holds, std::string_view property, std::string_view evidence, Site site) {
  if (holds) return;
  fmt::print(stderr, "{}:{}: it does not hold that {}\n{}\n", site.file, site.line, property,
             evidence);
  std::abort();
}

std::vector<std::string> project_files(const std::string& folder, std::string_view extension) {
  std::set<std::filesystem::path> paths;
  for (const auto& entry :
       std::filesystem::recursive_directory_iterator(RANKSIM_SOURCE_DIR "/" + folder)) {
    if (entry.path().extension() == extension) paths.insert(entry.path());
  }
  std::vector<std::string> texts;
  texts.reserve(paths.size());
  for (const std::filesystem::path& path : paths) texts.push_back(tests::read_file(path));
  require(!texts.empty(), "there are seeds", folder);
  return texts;
}

bool confine(Options& options) {
  constexpr std::uint64_t events_max = 400;
  options.limits.events = std::min(options.limits.events.value_or(events_max), events_max);
  options.limits.memory = std::int64_t{32} << 20U;
  options.restarts = std::min(options.restarts, 2);
  // A small stack is meant to overflow.
  options.stack_size = Options().stack_size;
  return options.ranks <= 8;
}

}  // namespace ranksim::fuzz
