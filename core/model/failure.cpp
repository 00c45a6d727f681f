#include "core/model/failure.hpp"

#include <cxxabi.h>

#include <cstdlib>
#include <memory>
#include <ranksim/errors.hpp>
#include <typeinfo>

namespace ranksim::detail {
namespace {

std::string current_type_name() {
  const std::type_info* const type = abi::__cxa_current_exception_type();
  if (type == nullptr) return "an exception of another language";
  const std::unique_ptr<char, void (*)(void*)> name(
      abi::__cxa_demangle(type->name(), nullptr, nullptr, nullptr), std::free);
  return name ? name.get() : type->name();
}

ErrorKind kind_of(const Error& error) {
  if (dynamic_cast<const UsageError*>(&error) != nullptr) return ErrorKind::usage;
  if (dynamic_cast<const TimeoutError*>(&error) != nullptr) return ErrorKind::timeout;
  if (dynamic_cast<const NetworkError*>(&error) != nullptr) return ErrorKind::network;
  if (dynamic_cast<const StoreError*>(&error) != nullptr) return ErrorKind::store;
  if (dynamic_cast<const BackendError*>(&error) != nullptr) return ErrorKind::backend;
  return ErrorKind::foreign;
}

Failure::Cause cause_of(const Error& error) {
  if (dynamic_cast<const CannotListen*>(&error) != nullptr) return Failure::Cause::cannot_listen;
  if (dynamic_cast<const LateToRegroup*>(&error) != nullptr) return Failure::Cause::late_to_regroup;
  return Failure::Cause::other;
}

}  // namespace

Failure Failure::current() {
  try {
    throw;
  } catch (const Error& error) {
    return {.kind = kind_of(error),
            .message = error.what(),
            .site = error.site(),
            .cause = cause_of(error)};
  } catch (const std::exception& error) {
    return {.message = current_type_name() + ": " + error.what(), .type = current_type_name()};
  } catch (...) {
    return {.message = current_type_name(), .type = current_type_name()};
  }
}

void Failure::raise() const {
  switch (kind) {
    case ErrorKind::usage: throw UsageError(message, site);
    case ErrorKind::timeout: throw TimeoutError(message, site);
    case ErrorKind::network: throw NetworkError(message, site);
    case ErrorKind::store: throw StoreError(message, site);
    case ErrorKind::backend:
    case ErrorKind::foreign: break;
  }
  throw BackendError(message, site);
}

}  // namespace ranksim::detail
