#pragma once

#include <ranksim/report.hpp>

namespace ranksim::harness {

/// If the finding points into Python, replaces a help that names the C++ API with PyTorch's terms.
void reword_for_python(Finding& finding);

}  // namespace ranksim::harness
