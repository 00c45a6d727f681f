#include "python/bridge/launcher.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstring>

#include "core/memory/machine_memory.hpp"
#include "core/rank/reject.hpp"
#include "core/support/hash.hpp"
#include "python/bridge/command.hpp"
#include "python/bridge/environment.hpp"
#include "python/bridge/proxy.hpp"
#include "python/bridge/rank_process.hpp"
#include "python/bridge/workspace.hpp"

namespace ranksim::python {
namespace {

/// Tells `sitecustomize.py` what its process is for.
constexpr const char* posting_variable = "RANKSIM_POSTING";

/// By this, a process tells the socket from whatever else a descendant may have at that number.
Json ticket_for(int socket) {
  struct stat status{};
  real::checked(fstat(socket, &status), "looking at a socket");
  return {{"descriptor", first_given_descriptor}, {"inode", status.st_ino}};
}

/// If the nursery has gone, so do the descriptors, and the rank is seen to end.
void send_order(int nursery, std::string text, const std::array<int, 5>& descriptors) {
  iovec body{text.data(), text.size()};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof descriptors)> control{};
  msghdr message{};
  message.msg_iov = &body;
  message.msg_iovlen = 1;
  message.msg_control = control.data();
  message.msg_controllen = control.size();
  auto* const header = reinterpret_cast<cmsghdr*>(control.data());
  header->cmsg_level = SOL_SOCKET;
  header->cmsg_type = SCM_RIGHTS;
  header->cmsg_len = CMSG_LEN(sizeof descriptors);
  std::memcpy(CMSG_DATA(header), descriptors.data(), sizeof descriptors);
  while (sendmsg(nursery, &message, MSG_NOSIGNAL) < 0 && errno == EINTR) {
  }
}

}  // namespace

void require_few_enough(int ranks) {
  constexpr int processes_max = 256;
  // Beyond the libraries, which they share.
  constexpr std::int64_t bytes_per_process = std::int64_t{128} << 20U;
  if (ranks > processes_max) {
    detail::reject({},
                   "expected at most {} ranks, since each is a process with PyTorch in it, got {}",
                   processes_max, ranks);
  }
  detail::require_room_for_ranks(ranks, bytes_per_process);
}

struct Launcher::Nursery {
  real::Descriptor orders;
  Lifeline lifeline;
};

Launcher::Launcher(Launch launch) : launch_(std::move(launch)) {
  if (launch_.nursery < 0) require_usable_command(launch_.command);
  workspace_ = std::make_unique<Workspace>();
  if (launch_.nursery >= 0 || !is_python(launch_.command.front())) return;
  for (int rank = 0; rank < launch_.warm_ranks; ++rank) {
    auto [ours, theirs] = make_socket_pair(SOCK_SEQPACKET);
    Variables variables = interpreter_variables(rank, workspace_->modules());
    variables[posting_variable] = dump({{"nursery", ticket_for(theirs.get())}});
    nurseries_.push_back({std::move(ours), start_kept(launch_.command, variables, {theirs.get()},
                                                      workspace_->tether())});
  }
}

Launcher::~Launcher() = default;

detail::Program Launcher::program() const {
  return [this](Rank&) { stand_in_for_process(*this); };
}

int Launcher::nursery_for(int rank) const {
  if (rank >= std::ssize(nurseries_)) return launch_.nursery;
  return nurseries_[static_cast<std::size_t>(rank)].orders.get();
}

std::unique_ptr<RankProcess> Launcher::start(const detail::Job& job, int rank, Duration now,
                                             const std::string& run_folder) const {
  auto [ours, theirs] = make_socket_pair(SOCK_STREAM);
  real::Descriptor dumps(real::checked(memfd_create("stacks", MFD_CLOEXEC), "making a file"));
  Variables variables = torchrun_variables(*job.options, rank, job.attempt);
  variables["RANKSIM_RUN_DIR"] = run_folder;
  std::error_code ignored;
  variables[posting_variable] = dump({{"socket", ticket_for(theirs.get())},
                                      {"seed", detail::hash_fields(job.seed, rank, job.attempt)},
                                      {"timeout", job.options->timeout.count()},
                                      {"now", now.count()},
                                      {"epoch", epoch_.count()},
                                      {"uptime", uptime_.count()},
                                      {"folder", std::filesystem::current_path(ignored).native()}});

  if (const int nursery = nursery_for(rank); nursery >= 0) {
    auto [lifeline, keepers] = make_socket_pair(SOCK_STREAM);
    send_order(nursery, dump(variables),
               {keepers.get(), theirs.get(), dumps.get(), STDOUT_FILENO, STDERR_FILENO});
    return std::make_unique<RankProcess>(std::move(ours), std::move(dumps),
                                         Lifeline(std::move(lifeline), 0));
  }
  variables.merge(interpreter_variables(rank, workspace_->modules()));
  Lifeline lifeline =
      start_kept(launch_.command, variables, {theirs.get(), dumps.get()}, workspace_->tether());
  return std::make_unique<RankProcess>(std::move(ours), std::move(dumps), std::move(lifeline));
}

}  // namespace ranksim::python
