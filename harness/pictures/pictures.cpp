#include "harness/pictures/pictures.hpp"

#include "harness/pictures/chrome_trace.hpp"
#include "harness/pictures/html_page.hpp"
#include "harness/pictures/recorder.hpp"

namespace ranksim::harness {

Pictures::Pictures(const Options& options, std::size_t spans_max)
    : recorder_(std::make_unique<Recorder>(options.ranks, spans_max)) {}

Pictures::~Pictures() = default;

void Pictures::watch(const detail::Event& event, std::uint64_t number, const JobState& job) {
  recorder_->record(event, number, job);
}

std::string Pictures::chrome_trace(const Report& report) const {
  return write_chrome_trace(recorder_->timeline(report), report);
}

std::string Pictures::html_page(const Report& report, const Heading& heading,
                                const Sources& sources) const {
  return write_html_page(recorder_->timeline(report), report, heading, sources);
}

}  // namespace ranksim::harness
