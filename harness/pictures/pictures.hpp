#pragma once

#include <memory>
#include <ranksim/report.hpp>
#include <string>

#include "harness/report/source_line.hpp"
#include "harness/run/run_hooks.hpp"

namespace ranksim::harness {

class Recorder;

struct Heading {
  std::string title{};
  std::string description{};
};

/// Follows one run, and then draws it.
class Pictures final : public Watcher {
 public:
  /// Of a run with more than `spans_max` spans, the pictures show a part, and say so.
  explicit Pictures(const Options& options, std::size_t spans_max = 500'000);
  ~Pictures() override;

  void watch(const detail::Event& event, std::uint64_t number, const JobState& job) override;

  /// Chrome's trace JSON, which Perfetto opens.
  std::string chrome_trace(const Report& report) const;
  /// One page, which needs no other file.
  std::string html_page(const Report& report, const Heading& heading, const Sources& sources) const;

 private:
  std::unique_ptr<Recorder> recorder_;
};

}  // namespace ranksim::harness
