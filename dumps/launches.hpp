#pragma once

#include "dumps/dump.hpp"

namespace ranksim::dumps {

/// One line of the recorder.
struct Entry {
  RecordedCall call;
  std::int64_t record;
  std::int64_t transfer_number;
};

/// Folds coalesced entries: collectives into one call, and sends and receives into one launch.
std::vector<RecordedCall> calls_of(std::span<const Entry> entries, bool has_wrapped,
                                   Catalogue& catalogue);

}  // namespace ranksim::dumps
