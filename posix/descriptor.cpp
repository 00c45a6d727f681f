#include "posix/descriptor.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>
#include <iostream>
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

std::pair<Descriptor, Descriptor> make_pipe(std::string_view doing) {
  std::array<int, 2> ends{};
  checked(pipe2(ends.data(), O_CLOEXEC), doing);
  fcntl(ends[0], F_SETFL, O_NONBLOCK);
  return {Descriptor(ends[0]), Descriptor(ends[1])};
}

bool write_all(int descriptor, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = write(descriptor, bytes.data(), bytes.size());
    if (written >= 0) {
      bytes.remove_prefix(static_cast<std::size_t>(written));
    } else if (errno == EAGAIN) {
      pollfd room{descriptor, POLLOUT, 0};
      poll(&room, 1, -1);
    } else if (errno != EINTR) {
      return false;
    }
  }
  return true;
}

void allow_descriptors(std::uint64_t count) {
  rlimit limit{};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur = std::clamp<rlim_t>(count, limit.rlim_cur, limit.rlim_max);
  setrlimit(RLIMIT_NOFILE, &limit);
}

void flush_streams() {
  std::cout.flush();
  std::fflush(nullptr);
}

}  // namespace ranksim::posix
