#include "harness/checks/access_history.hpp"

#include <algorithm>

#include "core/support/assert.hpp"
#include "core/support/hash.hpp"

namespace ranksim::harness {
namespace {

using namespace detail;

std::uint64_t hash_of_gaps(const Footprint& bytes) {
  if (!bytes.has_gaps()) return 0;
  return hash_bytes(std::as_bytes(std::span(bytes.strides)), static_cast<std::uint64_t>(bytes.run));
}

StreamId stream_of(const PastAccess& access) { return access.deed->place.stream; }

bool is_later(const PastAccess& access, const PastAccess* other) {
  return other == nullptr ||
         std::pair(access.deed->order, access.index) > std::pair(other->deed->order, other->index);
}

}  // namespace

AccessHistory::Rival AccessHistory::find_rival(const MemoryUse& use, const StreamClock& after,
                                               const Filter& counts) {
  const auto space = spaces_.find(use.bytes.extent.space);
  if (space == spaces_.end() || use.bytes.extent.begin == use.bytes.extent.end) return {};
  const PastAccess* rival = nullptr;
  const auto is_candidate = [&](const PastAccess& access) {
    return !after.covers(access.deed->place) && is_later(access, rival) && counts(*access.deed);
  };
  const auto consider = [&](std::uint64_t, const PastAccess& access) {
    if (use.is_atomic && access.use.is_atomic) return;
    if (is_candidate(access) && access.use.bytes.overlaps(use.bytes)) rival = &access;
  };
  for (OfStream& stream : space->second.streams) {
    if (after.covers(stream.latest.deed->place)) continue;
    stream.writes.for_overlaps(use.bytes.extent, consider);
    if (use.is_write) stream.reads.for_overlaps(use.bytes.extent, consider);
  }
  if (rival != nullptr || !use.is_write || !space->second.inherited) return {rival};
  for (const PastAccess& access : *space->second.inherited) {
    if (is_candidate(access)) rival = &access;
  }
  return {rival, true};
}

void AccessHistory::add(PastAccess access, const StreamClock& host) {
  const Footprint& bytes = access.use.bytes;
  RANKSIM_ASSERT(bytes.extent.begin < bytes.extent.end && stream_of(access) != no_stream);
  auto& streams = spaces_[bytes.extent.space].streams;
  auto own = std::ranges::find(streams, stream_of(access),
                               [](const OfStream& each) { return stream_of(each.latest); });
  if (own == streams.end()) {
    own = streams.emplace(own);
  } else if (host.covers(own->latest.deed->place)) {
    *own = {};
  }
  (access.use.is_write ? own->writes : own->reads)
      .at(bytes.extent, hash_of_gaps(bytes) + (access.use.is_atomic ? 1 : 0)) = access;
  own->latest = std::move(access);
}

void AccessHistory::note(const BlockAllocated& block) {
  spaces_[block.space] = {.streams = {}, .inherited = pools_[block.pool]};
}

void AccessHistory::note(const BlockFreed& block) {
  const auto space = spaces_.extract(block.space);
  if (!space || space.mapped().streams.empty()) return;
  std::shared_ptr<const FreedAccesses>& pool = pools_[block.pool];
  FreedAccesses freed = pool ? *pool : FreedAccesses();
  for (const OfStream& stream : space.mapped().streams) {
    const PastAccess& last = stream.latest;
    if (block.awaited->covers(last.deed->place)) continue;
    const auto known = std::ranges::find(freed, stream_of(last), stream_of);
    if (known == freed.end()) {
      freed.push_back(last);
    } else if (is_later(last, &*known)) {
      *known = last;
    }
  }
  pool = std::make_shared<const FreedAccesses>(std::move(freed));
}

void AccessHistory::forget(const Extent& extent) {
  const auto space = spaces_.find(extent.space);
  if (space == spaces_.end()) return;
  if (extent.space != 0) {
    spaces_.erase(space);
    return;
  }
  for (OfStream& stream : space->second.streams) {
    stream.reads.erase_overlaps(extent);
    stream.writes.erase_overlaps(extent);
  }
}

}  // namespace ranksim::harness
