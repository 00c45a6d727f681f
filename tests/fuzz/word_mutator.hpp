#pragma once

#include <ranksim/random.hpp>
#include <string>

namespace ranksim::fuzz {

/// Changes a number, a word or a line. Unlike a change of bytes, that mostly leaves JSON or YAML
/// well formed, and so gets to what comes after its syntax.
void mutate_words(std::string& text, Random& random);

}  // namespace ranksim::fuzz
