#pragma once

#include <string>
#include <string_view>

#include "harness/pictures/timeline.hpp"
#include "harness/report/source_line.hpp"

// The ways to draw a run's timeline.
namespace ranksim::harness {

/// Chrome's trace JSON, which Perfetto opens.
std::string write_chrome_trace(const Timeline& timeline, const Report& report);

struct Heading {
  std::string title{};
  std::string description{};
};

/// The files under page/ as one, with an empty element for the run's data. The build makes it.
std::string_view blank_page();

/// One page, which needs no other file.
std::string write_html_page(const Timeline& timeline, const Report& report, const Heading& heading,
                            const Sources& sources);

}  // namespace ranksim::harness
