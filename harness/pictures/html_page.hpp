#pragma once

#include <string>

#include "harness/pictures/pictures.hpp"
#include "harness/pictures/timeline.hpp"
#include "harness/report/source_line.hpp"

namespace ranksim::harness {

/// The files under page/ as one, with an empty element for the run's data. The build makes it.
std::string_view blank_page();

std::string write_html_page(const Timeline& timeline, const Report& report, const Heading& heading,
                            const Sources& sources);

}  // namespace ranksim::harness
