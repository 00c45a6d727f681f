// Strided footprints and undefined ranges, against plain sets of bytes.
#include <bitset>

#include "harness/checks/access_history.hpp"
#include "harness/checks/undefined_bytes.hpp"
#include "tests/support/expectations.hpp"

namespace ranksim::tests {
namespace {

using detail::Extent;
using detail::Footprint;
using Bytes = std::bitset<256>;

struct Shaped {
  Footprint footprint;
  Bytes bytes;
};

/// Its strides come in any order, and may interleave or repeat bytes.
Shaped random_footprint(Random& random, std::uint64_t depth_max = Footprint::strides_max) {
  const std::size_t begin = random.below(24);
  const std::size_t run = 1 + random.below(4);
  Shaped made{Extent{1, begin, begin + run}, {}};
  made.footprint.run = static_cast<std::int64_t>(run);
  for (std::size_t byte = begin; byte < begin + run; ++byte) made.bytes.set(byte);
  made.footprint.strides.resize(random.below(depth_max + 1));
  for (Footprint::Stride& stride : made.footprint.strides) {
    const std::size_t count = 1 + random.below(3);
    const std::size_t pitch = 1 + random.below(24);
    stride = {static_cast<std::int64_t>(count), static_cast<std::int64_t>(pitch)};
    for (std::size_t copy = 1; copy < count; ++copy) made.bytes |= made.bytes << pitch;
    made.footprint.extent.end += (count - 1) * pitch;
  }
  return made;
}

Bytes bytes_in(const Extent& extent) {
  return ~Bytes() >> (Bytes().size() - (extent.end - extent.begin)) << extent.begin;
}

TEST(Footprint, OverlapsAnotherExactlyIfTheyShareAByte) {
  Random random(1);
  int interleaved = 0;
  for (int round = 0; round < 20'000; ++round) {
    const Shaped first = random_footprint(random);
    const Shaped second = random_footprint(random);
    const bool shares = (first.bytes & second.bytes).any();
    ASSERT_EQ(first.footprint.overlaps(second.footprint), shares) << "round " << round;
    if (!shares && first.footprint.extent.overlaps(second.footprint.extent)) ++interleaved;
  }
  EXPECT_GT(interleaved, 1000);
}

harness::PastAccess access_of(const Footprint& bytes, bool is_write, std::int64_t position) {
  const harness::Deed deed{"", {}, static_cast<std::uint64_t>(position), {0, position}};
  return {std::make_shared<const harness::Deed>(deed), {bytes, is_write}};
}

TEST(AccessHistory, FindsTheLatestRivalAmongFootprintsThatShareTheirExtent) {
  Random random(2);
  for (int round = 0; round < 200; ++round) {
    harness::AccessHistory history;
    std::vector<std::pair<Bytes, bool>> all;
    for (int position = 1; position <= 20; ++position) {
      Shaped shaped = random_footprint(random, 2);
      // After each come just the two ends of its extent, which must not take its place.
      for (int form = 0; form < 2; ++form) {
        const bool is_write = random.below(2) == 0;
        all.emplace_back(shaped.bytes, is_write);
        history.add(access_of(shaped.footprint, is_write, std::ssize(all)), {});
        const Extent extent = shaped.footprint.extent;
        const std::int64_t last = static_cast<std::int64_t>(extent.end - extent.begin) - 1;
        if (last == 0) break;
        shaped = {extent, Bytes().set(extent.begin).set(extent.end - 1)};
        shaped.footprint.run = 1;
        shaped.footprint.strides = {{2, last}};
      }

      const Shaped probe = random_footprint(random, 1);
      const bool writes = random.below(2) == 0;
      const auto latest = std::find_if(all.rbegin(), all.rend(), [&](const auto& past) {
        return (past.first & probe.bytes).any() && (past.second || writes);
      });
      const harness::PastAccess* const rival =
          history.find_rival({probe.footprint, writes}, {}, [](auto&) { return true; }).access;
      ASSERT_EQ(rival == nullptr ? 0 : rival->deed->place.position, all.rend() - latest);
    }
  }
}

TEST(UndefinedBytes, AreThoseThatWereMarkedAndNotWrittenSince) {
  Random random(3);
  harness::UndefinedBytes tracked;
  Bytes undefined;
  for (int round = 0; round < 5000; ++round) {
    const Extent marked = random_footprint(random).footprint.extent;
    tracked.mark({marked, nullptr});
    const Shaped written = random_footprint(random);
    tracked.define(written.footprint);
    undefined = (undefined | bytes_in(marked)) & ~written.bytes;

    const Extent asked = random_footprint(random).footprint.extent;
    Bytes found;
    for (const auto& piece : tracked.pieces_in(asked)) found ^= bytes_in(piece.extent);
    ASSERT_EQ(found, undefined & bytes_in(asked)) << "round " << round;
    ASSERT_EQ(tracked.has_any_in(asked), found.any());
  }
}

}  // namespace
}  // namespace ranksim::tests
