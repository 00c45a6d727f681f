#pragma once

#include <memory>

#include "dumps/dump.hpp"

namespace ranksim::dumps {

/// The dumps under a folder, one for each rank that has any.
struct DumpFolder {
  /// Throws a UsageError that names the file and the cause.
  static DumpFolder read(const std::string& path);

  std::unique_ptr<Catalogue> catalogue = std::make_unique<Catalogue>();
  std::vector<Dump> dumps{};  ///< By ascending rank.
  /// Every file that is a dump, or what is left of one, whether or not it was used.
  std::vector<std::string> files{};
  /// One more than the highest rank that has such a file.
  int ranks_named = 0;
  std::vector<std::string> notes{};
};

}  // namespace ranksim::dumps
