#pragma once

#include <ranksim/options.hpp>
#include <ranksim/report.hpp>
#include <string_view>

namespace ranksim::cli {

/// Standard output, for reports.
class ReportStream {
 public:
  /// While one for JSON lives, whatever else is printed, say by a workload, goes to standard error
  /// instead, so that the JSON stays whole. On a real backend under a launcher, every process has
  /// the same text, which people need to read only once, so only the first writes it.
  explicit ReportStream(bool is_json, std::optional<Backend> backend = {});
  ReportStream(const ReportStream&) = delete;
  ReportStream& operator=(const ReportStream&) = delete;
  ~ReportStream();

  /// Throws UsageError if the text cannot all be written.
  void write(std::string_view text) const;

  /// A Report, or one of its subclasses: as JSON, or as text in the colors that the output takes.
  template <class Result>
  void show(const Result& result, TextOptions style) const {
    style.color = has_color_;
    write(is_json_ ? result.to_json() + "\n" : result.to_text(style));
  }

 private:
  bool is_json_;
  bool is_silent_;
  bool has_color_;
  int descriptor_;
};

}  // namespace ranksim::cli
