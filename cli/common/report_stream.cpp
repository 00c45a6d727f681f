#include "cli/common/report_stream.hpp"

#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <iostream>
#include <ranksim/errors.hpp>
#include <system_error>

#include "real/launch/job_environment.hpp"

namespace ranksim::cli {
namespace {

void flush_standard_output() {
  std::cout.flush();
  std::fflush(stdout);
}

[[noreturn]] void fail_to_write() {
  throw UsageError("cannot write the report: " + std::generic_category().message(errno));
}

}  // namespace

bool repeats_another_process(std::optional<Backend> backend) {
  if (backend.value_or(Backend::emulator) == Backend::emulator) return false;
  const std::optional<real::JobEnvironment> job = real::read_job_environment();
  return job && job->rank > 0;
}

ReportStream::ReportStream(bool is_exclusive)
    : descriptor_(is_exclusive ? dup(STDOUT_FILENO) : STDOUT_FILENO) {
  if (descriptor_ < 0) fail_to_write();
  flush_standard_output();
  if (is_exclusive) dup2(STDERR_FILENO, STDOUT_FILENO);
}

ReportStream::~ReportStream() {
  if (descriptor_ == STDOUT_FILENO) return;
  flush_standard_output();
  dup2(descriptor_, STDOUT_FILENO);
  close(descriptor_);
}

void ReportStream::write(std::string_view text) const {
  flush_standard_output();
  while (!text.empty()) {
    const ssize_t written = ::write(descriptor_, text.data(), text.size());
    if (written < 0 && errno != EINTR) fail_to_write();
    if (written > 0) text.remove_prefix(static_cast<std::size_t>(written));
  }
}

}  // namespace ranksim::cli
