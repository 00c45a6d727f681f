#include "harness/search/share.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <map>

#include "core/support/hash.hpp"
#include "core/support/reject.hpp"
#include "core/support/text.hpp"
#include "harness/recording/whole_file.hpp"
#include "real/journal/archive.hpp"

// A share is a line of text with its identity and a checksum, and then bytes that only the same
// executable reads. It lasts from a search to its merge, so its format has no versions.
namespace ranksim {
namespace real {

RANKSIM_FIELDS(harness::Share::Entry, it.seed, it.outcome);
RANKSIM_FIELDS(harness::Share, it.identity, it.shard.index, it.shard.count, it.witness, it.runs,
               it.outcomes);

}  // namespace real

namespace harness {
namespace {

using detail::reject;

constexpr OutputKind share_output{"a shard's file", "ranksim shard "};
constexpr std::size_t share_bytes_max = std::size_t{4} << 30U;
constexpr std::string_view share_ending = ".shard";
constexpr std::string_view foreign_causes =
    "the program, its path as typed, the flags and the build of ranksim must be the same as for "
    "the shards";

std::string heading_for(std::uint64_t identity, std::string_view body) {
  return fmt::format("{}{:016x} {:016x}\n", share_output.mark, identity, detail::hash_text(body));
}

/// 0 unless it is a file that can be read.
std::uint64_t hash_of_file(const std::string& path) {
  std::error_code error;
  if (!std::filesystem::is_regular_file(path, error)) return 0;
  std::ifstream file(path, std::ios::binary);
  std::string block(std::size_t{1} << 20U, '\0');
  std::uint64_t hash = 0;
  while (file.read(block.data(), std::ssize(block)).gcount() > 0) {
    const auto size = static_cast<std::size_t>(file.gcount());
    hash = detail::hash_bytes(std::as_bytes(std::span(block).first(size)), hash);
  }
  return hash;
}

/// A command's executable and scripts. The other files that it names may be its outputs.
std::uint64_t hash_of_programs(const std::vector<std::string>& words) {
  std::uint64_t hash = 0;
  for (const std::string& word : words) {
    if (&word == words.data() || word.ends_with(".py") || word.ends_with(".sh"))
      hash = detail::hash_fields(hash, hash_of_file(word));
  }
  return hash;
}

std::vector<std::filesystem::path> share_files_in(const std::string& folder) {
  std::vector<std::filesystem::path> paths;
  try {
    for (const auto& entry : std::filesystem::recursive_directory_iterator(folder)) {
      if (entry.path().extension() == share_ending && entry.is_regular_file())
        paths.push_back(entry.path());
    }
  } catch (const std::filesystem::filesystem_error& error) {
    reject({}, "{}: cannot read the shards in it: {}", folder, error.code().message());
  }
  std::ranges::sort(paths);
  return paths;
}

}  // namespace

std::uint64_t identify_search(Provenance provenance, const Options& options,
                              const SearchOptions& search) {
  static const std::uint64_t executable = hash_of_file("/proc/self/exe");
  std::uint64_t programs = 0;
  if (provenance.command) {
    provenance.command->folder.clear();
    programs = hash_of_programs(provenance.command->words);
  }
  return detail::hash_fields(
      executable, programs, search.seeds, search.guided, search.patience.count(),
      detail::hash_text(Recording::of(options, std::move(provenance), {}).to_text()));
}

std::string Share::to_bytes() const {
  const std::string body = real::to_bytes(*this);
  return heading_for(identity, body) + body;
}

Share Share::parse(std::string_view bytes, const std::string& origin, std::uint64_t identity) {
  if (!bytes.starts_with(share_output.mark))
    reject({}, "{}: expected what a search with --shard writes", origin);
  const std::string_view body = bytes.substr(std::min(bytes.size(), heading_for(0, {}).size()));
  const std::string heading = heading_for(identity, body);
  if (!bytes.starts_with(heading)) {
    if (bytes.substr(0, heading.size()).ends_with(heading.substr(heading.rfind(' '))))
      reject({}, "{}: it is a shard of another search; {}", origin, foreign_causes);
    reject({}, "{}: this shard is truncated or damaged: its checksum does not match", origin);
  }
  auto share = real::from_bytes<Share>(body);
  if (share.identity != identity || share.shard.index >= share.shard.count)
    reject({}, "{}: this shard has been edited", origin);
  return share;
}

ShareFiles::ShareFiles(std::string folder, const std::string& title, std::uint64_t identity)
    : folder_(std::move(folder)), title_(title), identity_(identity) {}

std::string ShareFiles::path_of(Shard shard) const {
  return place_in(
      folder_, title_,
      fmt::format("-{:016x}-{}-of-{}{}", identity_, shard.index + 1, shard.count, share_ending));
}

void ShareFiles::make_room_for(Shard shard) const {
  const std::string path = path_of(shard);
  require_writable(path, share_output);
  std::error_code error;
  std::filesystem::remove(path, error);
  if (error) reject({}, "{}: cannot remove it: {}", path, error.message());
}

void ShareFiles::save(const Share& share) const {
  write_whole_file(path_of(share.shard), share.to_bytes());
}

std::vector<Share> ShareFiles::load_all() const {
  const std::vector<std::filesystem::path> paths = share_files_in(folder_);
  std::map<std::uint64_t, std::pair<Share, std::string>> found;
  for (const std::filesystem::path& path : paths) {
    if (path.filename().string().find(fmt::format("{:016x}", identity_)) == std::string::npos)
      continue;
    Share share = Share::parse(read_whole_file(path, share_bytes_max), path, identity_);
    const Shard shard = share.shard;
    if (!found.empty()) {
      const auto& [other, other_path] = found.begin()->second;
      if (other.shard.count != shard.count) {
        reject({}, "{} is one of {} shards, but {} is one of {}; keep only one set", path.string(),
               shard.count, other_path, other.shard.count);
      }
    }
    const auto [place, is_new] = found.try_emplace(shard.index, std::move(share), path);
    if (!is_new) {
      reject({}, "{} and {} are both shard {}; keep only one", place->second.second, path.string(),
             shard.to_string());
    }
  }
  if (found.empty()) {
    reject({}, "{}: it has no shard of this search of {}{}", folder_, title_,
           paths.empty() ? "" : fmt::format(", but only those of others; {}", foreign_causes));
  }
  const std::uint64_t count = found.begin()->second.first.shard.count;
  std::vector<Share> shares;
  for (auto& [index, file] : found) {
    if (index == shares.size()) shares.push_back(std::move(file.first));
  }
  if (shares.size() < count) {
    reject(
        {},
        "{}: it has {} of the {} shards of {}, and the first that is missing is {}; that one has "
        "not finished, has been renamed, or had another program, other flags or another build of "
        "ranksim",
        folder_, found.size(), count, title_, Shard{shares.size(), count}.to_string());
  }
  return shares;
}

}  // namespace harness
}  // namespace ranksim
