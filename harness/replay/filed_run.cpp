#include "harness/replay/filed_run.hpp"

#include <nlohmann/json.hpp>

#include "emulator/emulator.hpp"
#include "harness/pictures/pictures.hpp"
#include "harness/pictures/recorder.hpp"
#include "harness/recording/whole_file.hpp"
#include "harness/replay/call_recorder.hpp"
#include "harness/run/outcome.hpp"
#include "harness/state/settings.hpp"
#include "real/launch/job_environment.hpp"

namespace ranksim {
namespace harness {

void write_pictures(const Recorder& recorder, const Report& report, const Provenance& provenance,
                    const std::string& trace, const std::string& html) {
  const Timeline timeline = recorder.timeline(report);
  if (!trace.empty()) write_whole_file(trace, write_chrome_trace(timeline, report));
  if (html.empty()) return;
  const Heading heading{provenance.title(), provenance.description};
  write_whole_file(html, write_html_page(timeline, report, heading, provenance.sources()));
}

FiledRun::FiledRun(Options options, const detail::Program& program, Provenance provenance,
                   RunFiles files, bool may_record, RunHooks hooks)
    : options_(std::move(options)),
      provenance_(std::move(provenance)),
      files_(std::move(files)),
      has_heard_(!is_real(options_)) {
  validate_run(options_);
  require_writable(files_.record, recording_output);
  require_writable(files_.trace, trace_output);
  require_writable(files_.html, page_output);
  if (!has_heard_) hooks.watchers.push_back(this);
  if (!files_.trace.empty() || !files_.html.empty()) {
    span_recorder_ = std::make_unique<Recorder>(options_.ranks);
    hooks.watchers.push_back(span_recorder_.get());
  }
  if (is_real(options_) && (may_record || !files_.record.empty())) {
    call_recorder_ = std::make_unique<CallRecorder>(options_);
    hooks.watchers.push_back(call_recorder_.get());
  }
  // A launcher that ends one process ends the others, and nobody is left to judge.
  if (!is_real(options_) || !real::read_job_environment()) interruption_.emplace(emulator::hurry);
  outcome_ = carry_out(options_, program, hooks);
}

FiledRun::~FiledRun() = default;

Recording FiledRun::recording() const {
  Recording recording = Recording::of(options_, provenance_, outcome_);
  if (call_recorder_)
    recording.transcript = std::make_shared<const Json>(call_recorder_->to_json());
  return recording;
}

void FiledRun::write_files() const {
  if (!is_the_writer()) return;
  if (!files_.record.empty()) recording().save(files_.record);
  if (span_recorder_)
    write_pictures(*span_recorder_, outcome_.report, provenance_, files_.trace, files_.html);
}

}  // namespace harness

Report run(const Options& options, std::function<void(Rank&)> program, const RunFiles& files) {
  const auto perform = [&](const detail::Program& attended) {
    harness::FiledRun filed(harness::for_a_cpp_program(options), attended, {}, files);
    filed.write_files();
    return std::move(filed.outcome());
  };
  return harness::attended(program, perform).report;
}

}  // namespace ranksim
