#pragma once

#include <ranksim/options.hpp>
#include <string_view>

namespace ranksim::cli {

/// Under a launcher every process has the same result, which people need to read only once.
bool repeats_another_process(std::optional<Backend> backend);

/// Standard output, for reports.
class ReportStream {
 public:
  /// While an exclusive one lives, whatever else is printed, say by a workload, goes to standard
  /// error instead, so that the JSON stays whole.
  explicit ReportStream(bool is_exclusive);
  ReportStream(const ReportStream&) = delete;
  ReportStream& operator=(const ReportStream&) = delete;
  ~ReportStream();

  /// Throws std::system_error if the text cannot all be written.
  void write(std::string_view text) const;

 private:
  int descriptor_;
};

}  // namespace ranksim::cli
