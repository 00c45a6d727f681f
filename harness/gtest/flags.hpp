#pragma once

#include <ranksim/options.hpp>

namespace ranksim::harness {

/// `options`, with what the test binary's flags and the environment say. A seed or backend that the
/// test has set stands; its rank count, which is always set, gives way.
Options with_test_flags(Options options);

/// A test has found that its backend cannot run here, for which the program exits with 3.
void note_unavailable_backend();
bool was_backend_unavailable();

}  // namespace ranksim::harness
