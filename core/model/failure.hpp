#pragma once

#include <exception>
#include <ranksim/site.hpp>
#include <string>

namespace ranksim::detail {

enum class ErrorKind { usage, timeout, network, store, backend, foreign };

/// An exception as a value, for where none can be thrown: in a callback, or across an event.
struct Failure {
  /// Describes the exception being handled.
  static Failure current();
  /// Throws the ranksim error of this kind.
  [[noreturn]] void raise() const;

  ErrorKind kind = ErrorKind::foreign;
  std::string message{};
  Site site{};
  /// The world rank at the other end of a connection that failed, if known.
  int peer = -1;
};

}  // namespace ranksim::detail
