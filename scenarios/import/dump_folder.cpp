#include "scenarios/import/dump_folder.hpp"

#include <algorithm>
#include <filesystem>
#include <functional>
#include <ranksim/errors.hpp>

#include "core/rank/options.hpp"
#include "core/rank/reject.hpp"
#include "core/support/text.hpp"
#include "harness/recording/whole_file.hpp"
#include "scenarios/import/data_tree.hpp"
#include "scenarios/import/plain_text.hpp"

namespace ranksim::dumps {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view decimal_digits = "0123456789";

struct FoundFile {
  /// Files whose names differ only in their numbers are taken to be of one kind.
  std::string family() const {
    std::string letters = name;
    std::erase_if(letters, [](char letter) { return letter >= '0' && letter <= '9'; });
    return letters;
  }

  std::string path;
  std::string name;  ///< Within the folder.
};

struct BadFile {
  FoundFile file;
  DumpError error;
};

std::vector<FoundFile> list_files(const std::string& folder) {
  std::vector<FoundFile> files;
  std::error_code error;
  const fs::recursive_directory_iterator end;
  for (fs::recursive_directory_iterator item(folder, fs::directory_options::none, error);
       !error && item != end; item.increment(error)) {
    std::error_code ignored;
    if (item->is_regular_file(ignored))
      files.push_back({item->path(), item->path().lexically_relative(folder)});
  }
  if (error) detail::reject({}, "{}: cannot list the dumps in it: {}", folder, error.message());
  std::ranges::sort(files, {}, &FoundFile::name);
  return files;
}

/// The number after the last "rank", or else the last number. A dump does not hold its own rank.
std::optional<int> rank_in_name(const std::string& name) {
  const std::size_t last_digit = name.find_last_of(decimal_digits);
  if (last_digit == std::string::npos) return std::nullopt;
  std::size_t begin = name.find_last_not_of(decimal_digits, last_digit) + 1;
  if (const std::size_t word = detail::lowercase(name).rfind("rank"); word != std::string::npos) {
    const std::size_t digit = name.find_first_of(decimal_digits, word);
    if (digit <= word + std::string_view("rank_").size()) begin = digit;
  }
  const std::size_t end = name.find_first_not_of(decimal_digits, begin);
  const std::optional<int> rank = detail::parse_whole<int>(name.substr(begin, end - begin));
  return rank && *rank < detail::ranks_max ? rank : std::nullopt;
}

Dump read_dump_file(const FoundFile& file, Catalogue& catalogue) {
  constexpr std::size_t file_bytes_max = std::size_t{256} << 20U;
  std::error_code ignored;
  if (fs::file_size(file.path, ignored) > file_bytes_max)
    throw DumpError(fmt::format("it is over the limit of {} MiB", file_bytes_max >> 20U));
  std::string bytes;
  try {
    bytes = harness::read_whole_file(file.path, file_bytes_max);
  } catch (const UsageError& error) {
    throw DumpError(std::string(error.what()).substr(file.path.size() + 2));
  }
  Dump dump = Dump::read(bytes, catalogue);
  const std::optional<int> rank = rank_in_name(file.name);
  if (!rank) throw DumpError("its name has no rank, as trace_3 or rank3.json would");
  dump.file = file.path;
  dump.rank = *rank;
  return dump;
}

[[noreturn]] void reject_file(const BadFile& bad) {
  const std::string_view path = bad.file.path;
  detail::reject({}, "{}{}: {}", path.substr(0, path.size() - bad.file.name.size()),
                 plain_text(bad.file.name), bad.error.what());
}

std::string some_names(const std::vector<std::string>& names) {
  constexpr std::size_t shown_max = 3;
  std::string text;
  for (std::size_t index = 0; index < std::min(names.size(), shown_max); ++index)
    text += (index == 0 ? "" : ", ") + names[index];
  if (names.size() > shown_max) text += fmt::format(" and {} more", names.size() - shown_max);
  return text;
}

/// A rank that dies as it dumps leaves part of a file. Any other flaw in a dump is bad input.
void account_for(const std::vector<BadFile>& bad_files, const std::set<std::string>& families,
                 DumpFolder& folder) {
  std::vector<std::string> strays;
  std::vector<std::string> stumps;
  for (const BadFile& bad : bad_files) {
    const std::optional<int> rank = rank_in_name(bad.file.name);
    const std::string cause = fmt::format("{} ({})", plain_text(bad.file.name), bad.error.what());
    if (!rank || !families.contains(bad.file.family())) {
      strays.push_back(cause);
      continue;
    }
    if (bad.error.kind != DumpError::Kind::cut_short) reject_file(bad);
    stumps.push_back(cause);
    folder.files.push_back(bad.file.path);
    folder.ranks_named = std::max(folder.ranks_named, *rank + 1);
  }
  if (!stumps.empty()) folder.notes.push_back("left out as incomplete: " + some_names(stumps));
  if (!strays.empty()) folder.notes.push_back("left out as no rank's dump: " + some_names(strays));
}

/// Of a rank's dumps, the latest is the best, and then one with stacks.
auto merit_of(const Dump& dump) {
  return std::tuple(dump.calls.empty() ? 0 : dump.calls.back().time_ns, dump.calls.size(),
                    std::ranges::count_if(dump.calls, &RecordedCall::is_finished),
                    !dump.calls.empty() && !dump.calls.back().stack->empty());
}

void keep_one_for_each_rank(std::vector<Dump> all, DumpFolder& folder) {
  // Gloo has a recorder of its own, whose groups have the same names but other calls.
  const bool has_other_backend = std::ranges::any_of(
      all, [](const Dump& dump) { return !dump.calls.empty() && !dump.is_gloo(); });
  if (has_other_backend && std::erase_if(all, std::mem_fn(&Dump::is_gloo)) > 0)
    folder.notes.emplace_back("left out Gloo's dumps; import those from a folder of their own");

  std::map<int, Dump> best;
  std::vector<std::string> spares;
  for (Dump& dump : all) {
    const auto [kept, is_first] = best.try_emplace(dump.rank);
    if (is_first || merit_of(dump) > merit_of(kept->second)) std::swap(dump, kept->second);
    if (!is_first) spares.push_back(plain_text(fs::path(dump.file).filename().string()));
  }
  if (!spares.empty())
    folder.notes.push_back("left out for a dump of that rank that is no older: " +
                           some_names(spares));
  for (auto& [rank, dump] : best) folder.dumps.push_back(std::move(dump));
}

}  // namespace

DumpFolder DumpFolder::read(const std::string& path) {
  DumpFolder folder;
  std::vector<Dump> all;
  std::vector<BadFile> bad_files;
  std::set<std::string> families;
  for (const FoundFile& file : list_files(path)) {
    try {
      all.push_back(read_dump_file(file, *folder.catalogue));
      families.insert(file.family());
      folder.files.push_back(file.path);
      folder.ranks_named = std::max(folder.ranks_named, all.back().rank + 1);
    } catch (const DumpError& error) {
      bad_files.push_back({file, error});
    }
  }
  if (all.empty() && bad_files.empty())
    detail::reject({}, "{}: expected Flight Recorder dumps in it, but it has no files", path);
  if (all.empty()) {
    reject_file(*std::ranges::max_element(
        bad_files, {}, [](const BadFile& bad) { return rank_in_name(bad.file.name).has_value(); }));
  }
  account_for(bad_files, families, folder);
  keep_one_for_each_rank(std::move(all), folder);
  return folder;
}

}  // namespace ranksim::dumps
