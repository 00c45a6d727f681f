#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "core/platform/platform.hpp"

namespace ranksim::detail {

/// A non-blocking socket with a buffer each way, for protocols that are driven by callbacks.
class BufferedSocket {
 public:
  explicit BufferedSocket(std::unique_ptr<RawSocket> raw) : raw_(std::move(raw)) {}

  RawSocket& raw() const { return *raw_; }

  /// Bytes received and not yet consumed.
  std::string_view input() const { return std::string_view(input_).substr(consumed_); }
  void consume(std::size_t bytes) { consumed_ += bytes; }
  /// One read, onto the end of `input`.
  IoStatus receive();

  /// Append to this, and then `flush`.
  std::string& output() { return output_; }
  std::size_t unsent() const { return output_.size() - sent_; }
  /// `ok` once all is written.
  IoStatus flush();

 private:
  std::unique_ptr<RawSocket> raw_;
  std::string input_;
  std::size_t consumed_ = 0;
  std::string output_;
  std::size_t sent_ = 0;
};

}  // namespace ranksim::detail
