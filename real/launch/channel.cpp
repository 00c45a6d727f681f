#include "real/launch/channel.hpp"

#include <sys/eventfd.h>

#include <algorithm>
#include <cerrno>
#include <thread>

namespace ranksim::real {

void Doorbell::ring() const { eventfd_write(descriptor, 1); }

void Doorbell::ring_and_pause() const {
  ring();
  std::this_thread::sleep_for(std::chrono::microseconds(200));
}

// The ring stays as the kernel has zeroed it, so that its pages cost nothing until they are used.
Channel::Channel() {
  pthread_mutexattr_t attributes;
  pthread_mutexattr_init(&attributes);
  pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
  pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
  pthread_mutex_init(&life_, &attributes);
  pthread_mutexattr_destroy(&attributes);
}

void Channel::write(std::string_view bytes, Doorbell doorbell) {
  while (!bytes.empty()) {
    const std::size_t end = written_;
    const std::size_t room = std::min(capacity - (end - read_), capacity - (end % capacity));
    if (room == 0) doorbell.ring_and_pause();
    const std::size_t count = bytes.copy(&ring_[end % capacity], room);
    bytes.remove_prefix(count);
    written_ = end + count;
  }
}

void Channel::read(std::string& bytes) {
  for (const std::size_t end = written_; read_ < end;) {
    const std::size_t place = read_ % capacity;
    const std::size_t count = std::min(end - read_, capacity - place);
    bytes.append(&ring_[place], count);
    read_ += count;
  }
}

void Channel::begin_life() { pthread_mutex_lock(&life_); }

bool Channel::has_life_ended() {
  const int result = pthread_mutex_trylock(&life_);
  // Unlocking after the owner's death leaves it unrecoverable, which later tries then say.
  if (result == 0 || result == EOWNERDEAD) pthread_mutex_unlock(&life_);
  return result == EOWNERDEAD || result == ENOTRECOVERABLE;
}

}  // namespace ranksim::real
