#include "cli/common/report_stream.hpp"

#include <unistd.h>

#include <cerrno>
#include <ranksim/errors.hpp>
#include <system_error>

#include "harness/report/terminal.hpp"
#include "posix/descriptor.hpp"
#include "real/launch/job_environment.hpp"

namespace ranksim::cli {
namespace {

[[noreturn]] void fail_to_write() {
  throw UsageError("cannot write the report: " + std::generic_category().message(errno));
}

bool repeats_another_process(std::optional<Backend> backend) {
  if (backend.value_or(Backend::emulator) == Backend::emulator) return false;
  const std::optional<real::JobEnvironment> job = real::read_job_environment();
  return job && job->rank > 0;
}

}  // namespace

ReportStream::ReportStream(bool is_json, std::optional<Backend> backend)
    : is_json_(is_json),
      is_silent_(!is_json && repeats_another_process(backend)),
      has_color_(harness::takes_color(STDOUT_FILENO)),
      descriptor_(is_json ? dup(STDOUT_FILENO) : STDOUT_FILENO) {
  if (descriptor_ < 0) fail_to_write();
  posix::flush_streams();
  if (is_json) dup2(STDERR_FILENO, STDOUT_FILENO);
}

ReportStream::~ReportStream() {
  if (!is_json_) return;
  posix::flush_streams();
  dup2(descriptor_, STDOUT_FILENO);
  close(descriptor_);
}

void ReportStream::write(std::string_view text) const {
  posix::flush_streams();
  if (!is_silent_ && !posix::write_all(descriptor_, text)) fail_to_write();
}

}  // namespace ranksim::cli
