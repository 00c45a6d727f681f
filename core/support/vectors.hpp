#pragma once

namespace ranksim::detail {

/// The instruction sets that inner loops are compiled for, narrowest first. All give the same bits.
enum class Vectors { baseline, avx2, avx512 };

Vectors widest_vectors();

/// The widest, unless a test has asked for others.
extern Vectors vectors_in_use;

}  // namespace ranksim::detail
