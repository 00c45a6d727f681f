#pragma once

#include <ranksim/search.hpp>

#include "harness/recording/recording.hpp"
#include "harness/search/sharding.hpp"

namespace ranksim::harness {

/// A hash of all that the runs of a search depend on, as far as it can be known without making
/// them: this executable, the program, its options and the seeds.
std::uint64_t identify_search(Provenance provenance, const Options& options,
                              const SearchOptions& search);

/// What came of a shard's runs: enough to count them as if they had been made here.
struct Share {
  struct Entry {
    std::uint64_t seed = 0;
    std::uint64_t outcome = 0;  ///< A place in `outcomes`.
  };

  /// Throws a UsageError unless these bytes are a whole share of that search. `origin` names them.
  static Share parse(std::string_view bytes, const std::string& origin, std::uint64_t identity);
  std::string to_bytes() const;

  std::uint64_t identity = 0;
  Shard shard{};
  /// The digest of the search's first run, which every shard makes. It tells of differences that
  /// the identity misses, such as in a library.
  std::string witness{};
  std::vector<Entry> runs{};
  /// As bytes, each once. Most are only gists.
  std::vector<std::string> outcomes{};
};

/// The files of one search's shards, in a folder that other searches may use too. All of this
/// throws UsageError.
class ShareFiles {
 public:
  ShareFiles(std::string folder, const std::string& title, std::uint64_t identity);

  /// Before the shard's runs. It removes what an earlier try has left.
  void make_room_for(Shard shard) const;
  void save(const Share& share) const;
  /// One for each shard, in their order, from the folder and those within it.
  std::vector<Share> load_all() const;

 private:
  std::string path_of(Shard shard) const;

  std::string folder_;
  std::string title_;
  std::uint64_t identity_;
};

}  // namespace ranksim::harness
