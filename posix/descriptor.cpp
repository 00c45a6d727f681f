#include "posix/descriptor.hpp"

#include <fmt/core.h>
#include <poll.h>
#include <unistd.h>

#include <cerrno>
#include <ranksim/errors.hpp>
#include <system_error>

namespace ranksim::posix {

Descriptor::~Descriptor() {
  if (number_ >= 0) close(number_);
}

int checked(int result, std::string_view doing) {
  if (result != -1) return result;
  throw BackendError(fmt::format("{}: {}", doing, std::generic_category().message(errno)));
}

void write_all(int descriptor, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = write(descriptor, bytes.data(), bytes.size());
    if (written >= 0) {
      bytes.remove_prefix(static_cast<std::size_t>(written));
    } else if (errno == EAGAIN) {
      pollfd room{descriptor, POLLOUT, 0};
      poll(&room, 1, -1);
    } else if (errno != EINTR) {
      return;
    }
  }
}

}  // namespace ranksim::posix
