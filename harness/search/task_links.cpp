#include "harness/search/task_links.hpp"

#include <fmt/core.h>
#include <poll.h>

#include <ranksim/environment.hpp>

#include "core/support/reject.hpp"
#include "core/support/text.hpp"
#include "posix/interruption.hpp"
#include "real/journal/archive.hpp"
#include "real/sockets/socket_address.hpp"

// A message is its size in 64 bits, and its bytes. A task sends its search and its number, and is
// answered with nothing once all are there, or else with a complaint. Later it sends its share.
namespace ranksim::harness {
namespace {

using namespace std::chrono_literals;
using detail::reject;
using posix::Descriptor;
using real::SocketAddress;
using WallTime = std::chrono::steady_clock::time_point;

constexpr auto joining_time = 5min;
constexpr auto greeting_time = 5s;
constexpr std::uint64_t greeting_bytes_max = 1024;
constexpr std::string_view to_search_alone = "with --shard none, each task makes a whole search";

WallTime wall_time() { return std::chrono::steady_clock::now(); }

/// False once the deadline has passed.
bool await_socket(const Descriptor& socket, short events, WallTime deadline) {
  while (wall_time() < deadline) {
    if (posix::Interruption::is_pending()) throw Error("the search was interrupted");
    pollfd wanted{socket.get(), events, 0};
    if (poll(&wanted, 1, 100) > 0) return true;
  }
  return false;
}

/// `move` is `send` or `recv`. False if the peer has gone.
template <class Byte, class Move>
bool move_all(const Descriptor& socket, std::span<Byte> bytes, Move move, WallTime deadline) {
  while (!bytes.empty()) {
    if (!await_socket(socket, std::is_const_v<Byte> ? POLLOUT : POLLIN, deadline)) return false;
    const ssize_t count =
        move(socket.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL | MSG_DONTWAIT);
    if (count == 0 || (count < 0 && errno != EAGAIN && errno != EINTR)) return false;
    if (count > 0) bytes = bytes.subspan(static_cast<std::size_t>(count));
  }
  return true;
}

bool send_message(const Descriptor& socket, const std::string& message) {
  const std::string framed = real::to_bytes(message);
  return move_all(socket, std::span(framed), ::send, WallTime::max());
}

std::optional<std::string> receive_message(const Descriptor& socket,
                                           WallTime deadline = WallTime::max(),
                                           std::uint64_t bytes_max = std::uint64_t{4} << 30U) {
  std::uint64_t size = 0;
  if (!move_all(socket, std::as_writable_bytes(std::span(&size, 1)), ::recv, deadline) ||
      size > bytes_max)
    return std::nullopt;
  std::string message(size, '\0');
  if (!move_all(socket, std::span(message), ::recv, deadline)) return std::nullopt;
  return message;
}

/// Keep-alive finds out a host that has gone without a word.
Descriptor open_task_socket(const SocketAddress& address) {
  Descriptor opened(socket(address.storage.ss_family, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const int yes = 1;
  for (const int option : {SO_REUSEADDR, SO_KEEPALIVE})
    setsockopt(opened.get(), SOL_SOCKET, option, &yes, sizeof yes);
  return opened;
}

Descriptor listen_for_tasks(const real::JobEnvironment& job) {
  // Beyond the loopback only if it must, since nothing is authenticated.
  for (const std::string& host :
       job.spans_hosts ? std::vector<std::string>{"::", "0.0.0.0"} : std::vector{job.store.host}) {
    const SocketAddress address = SocketAddress::resolve({host, job.store.port}).front();
    Descriptor listener = open_task_socket(address);
    if (listener && bind(listener.get(), address.get(), address.length) == 0 &&
        listen(listener.get(), job.size) == 0)
      return listener;
  }
  reject({}, "cannot listen on port {} for the other tasks of {}: {}; MASTER_PORT picks another",
         job.store.port, job.launcher, std::generic_category().message(errno));
}

Descriptor dial_first_task(const Address& first, WallTime deadline) {
  const std::vector<SocketAddress> addresses = SocketAddress::resolve(first);
  do {
    for (const SocketAddress& address : addresses) {
      Descriptor link = open_task_socket(address);
      if (connect(link.get(), address.get(), address.length) == 0) return link;
    }
  } while (!await_socket({}, 0, wall_time() + 1ms) && wall_time() < deadline);
  return {};
}

}  // namespace

std::optional<real::JobEnvironment> TaskLinks::find_job() {
  // Torchrun's variables are often set in a pod's every shell.
  if (env_string("RANK") && env_string("WORLD_SIZE")) return std::nullopt;
  try {
    std::optional<real::JobEnvironment> job = real::read_job_environment();
    return job && job->size > 1 ? job : std::nullopt;
  } catch (const UsageError& error) {
    reject({}, "{}; {}", error.what(), to_search_alone);
  }
}

TaskLinks::TaskLinks(real::JobEnvironment job, std::uint64_t identity) : job_(std::move(job)) {
  const std::string search = fmt::format("ranksim search {:016x} {} ", identity, job_.size);
  job_.rank == 0 ? admit_others(search) : report_to_first(search);
}

Shard TaskLinks::shard() const {
  return {static_cast<std::uint64_t>(job_.rank), static_cast<std::uint64_t>(job_.size)};
}

void TaskLinks::admit_others(const std::string& search) {
  if (job_.size > 256) posix::allow_descriptors();
  Descriptor listener = listen_for_tasks(job_);
  links_.resize(static_cast<std::size_t>(job_.size));
  std::string complaint;
  const WallTime start = wall_time();
  bool has_said_so = false;
  for (int missing = job_.size - 1; missing > 0;) {
    if (!await_socket(listener, POLLIN, start + (has_said_so ? joining_time : 10s))) {
      const std::string state =
          fmt::format("{} of the {} tasks of {} have not joined this search; {}", missing,
                      job_.size, job_.launcher, to_search_alone);
      if (std::exchange(has_said_so, true)) throw UsageError(state);
      fmt::print(stderr, "waiting: {}\n", state);
      continue;
    }
    Descriptor link(accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC));
    if (!link && (errno == ECONNABORTED || errno == EINTR)) continue;
    posix::checked(link.get(), "accepting a task of the search");
    const std::string greeting =
        receive_message(link, wall_time() + greeting_time, greeting_bytes_max).value_or("");
    const auto task = detail::parse_whole<std::size_t>(greeting.substr(greeting.rfind(' ') + 1));
    // A port scanner, or a task of some other job.
    if (!greeting.starts_with("ranksim search ") || !task || *task == 0 || *task >= links_.size())
      continue;
    if (links_[*task]) reject({}, "two tasks of {} have the number {}", job_.launcher, *task);
    if (!greeting.starts_with(search) && complaint.empty()) {
      complaint = fmt::format(
          "task {} of {} has another search than task 0: its program, its flags or its build of "
          "ranksim differ; {}",
          *task, job_.launcher, to_search_alone);
    }
    links_[*task] = std::move(link);
    --missing;
  }
  // Closed first, so that no task's next search can reach it.
  listener = {};
  for (std::size_t task = 1; task < links_.size(); ++task) {
    if (!send_message(links_[task], complaint) && complaint.empty()) miss(task);
  }
  if (!complaint.empty()) throw UsageError(complaint);
}

void TaskLinks::report_to_first(const std::string& search) {
  const Descriptor& link =
      links_.emplace_back(dial_first_task(job_.store, wall_time() + joining_time));
  if (!link) {
    reject({}, "cannot reach task 0 of {} at {}; {}", job_.launcher, job_.store.to_string(),
           to_search_alone);
  }
  if (!send_message(link, search + std::to_string(job_.rank))) miss(0);
  const std::optional<std::string> complaint =
      receive_message(link, wall_time() + joining_time, greeting_bytes_max);
  if (!complaint) miss(0);
  if (!complaint->empty()) throw UsageError(*complaint);
}

void TaskLinks::miss(std::size_t task) const {
  throw Error(
      fmt::format("task {} of {} has left before the search was over, so there is no result", task,
                  job_.launcher));
}

std::vector<std::string> TaskLinks::gather(std::string own, bool tells_all) {
  if (job_.rank > 0) {
    if (!send_message(links_[0], own)) miss(0);
    const std::optional<std::string> answer = receive_message(links_[0]);
    if (!answer) miss(0);
    return real::from_bytes<std::vector<std::string>>(*answer);
  }
  std::vector<std::string> all{std::move(own)};
  for (std::size_t task = 1; task < links_.size(); ++task) {
    std::optional<std::string> share = receive_message(links_[task]);
    if (!share) miss(task);
    all.push_back(*std::move(share));
  }
  const std::string answer = real::to_bytes(tells_all ? all : std::vector<std::string>{});
  // One that has gone by now has done its part.
  for (std::size_t task = 1; task < links_.size(); ++task) send_message(links_[task], answer);
  return all;
}

}  // namespace ranksim::harness
