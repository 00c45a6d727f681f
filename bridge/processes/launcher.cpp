#include "bridge/processes/launcher.hpp"

#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstring>
#include <ranksim/environment.hpp>

#include "bridge/processes/environment.hpp"
#include "bridge/processes/rank_process.hpp"
#include "core/memory/machine_memory.hpp"
#include "core/support/hash.hpp"
#include "core/support/reject.hpp"
#include "posix/processor.hpp"

namespace ranksim::bridge {
namespace {

/// By this, a process tells the socket from whatever else a descendant may have at that number.
Json ticket_for(int socket) {
  struct stat status{};
  posix::checked(fstat(socket, &status), "looking at a socket");
  return {{"descriptor", first_given_descriptor}, {"inode", status.st_ino}};
}

/// If the fork server has gone, so do the descriptors, and the rank is seen to end.
void send_order(int fork_server, std::string text, const std::array<int, 5>& descriptors) {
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
  TEMP_FAILURE_RETRY(sendmsg(fork_server, &message, MSG_NOSIGNAL));
}

// Beyond the files of their libraries, which all share.
constexpr std::int64_t bytes_per_process = std::int64_t{128} << 20U;
constexpr std::int64_t bytes_per_fork = std::int64_t{16} << 20U;

bool forks_from_its_command(const Launch& launch) {
  return launch.fork_server < 0 && !launch.command.empty() &&
         launch.client->can_fork_ranks(launch.command) && !env_flag("RANKSIM_FRESH", false);
}

constexpr int fork_variants = 7;

/// Each variant costs an import, so the seeds that a search takes in a row share one. Steered seeds
/// are in no row.
int fork_variant_of(std::uint64_t seed) {
  constexpr std::uint64_t row = 32;
  constexpr std::uint64_t first_steered_seed = std::uint64_t{1} << 52U;
  if (seed >= first_steered_seed) return 0;
  return static_cast<int>(seed % first_wild_seed / row % fork_variants);
}

int usual_at_once() {
  // More than the cores, so that these stay busy while a rank waits for its turn.
  const std::int64_t count = env_integer("RANKSIM_AT_ONCE", std::int64_t{2} * posix::count_cores());
  if (count < 1) detail::reject({}, "RANKSIM_AT_ONCE: expected at least 1, got {}", count);
  return static_cast<int>(std::min<std::int64_t>(count, processes_max));
}

/// By this, a process tells whether its standard output or error is still this one's.
Json identity_of(int stream) {
  struct stat status{};
  return fstat(stream, &status) == 0 ? Json{status.st_dev, status.st_ino} : Json();
}

}  // namespace

void require_few_enough(int ranks, const Launch& launch) {
  if (ranks > processes_max) {
    detail::reject({}, "expected at most {} ranks, since each is a process of its own, got {}",
                   processes_max, ranks);
  }
  const bool are_forks = launch.fork_server >= 0 || forks_from_its_command(launch);
  detail::require_room_for_ranks(ranks, are_forks ? bytes_per_fork : bytes_per_process);
}

Launcher::Launcher(Launch launch, const Options& options)
    : launch_(std::move(launch)), ranks_per_host_(options.cluster.ranks_per_host) {
  if (launch_.fork_server < 0) launch_.client->require_usable(launch_.command);
  if (launch_.fork_server < 0 && launch_.has_gpus)
    disregard_the_machines_gpus(ranks_on_host_of(0, options));
  if (launch_.at_once == 0) launch_.at_once = usual_at_once();
  // For each rank, three stay open, and five are on their way to a fork server.
  posix::allow_descriptors((8 * static_cast<std::uint64_t>(options.ranks)) + 256);
  // Whoever gives a fork server has loaded a client of its own.
  workspace_.emplace(launch_.fork_server < 0 ? client().files() : std::span<const ClientFile>());
  if (forks_from_its_command(launch_)) start_fork_servers(options);
}

// Each loads its libraries only when it gets its first order.
void Launcher::start_fork_servers(const Options& options) {
  for (int variant = 0; variant < fork_variants; ++variant) {
    if (!launch_.varies_seeds && variant != fork_variant_of(options.seed.value_or(0))) continue;
    for (int rank = 0; rank < options.ranks; ++rank) {
      const int number = client().fork_server_of(rank, variant);
      if (!fork_servers_.contains(number)) start_fork_server(number);
    }
  }
}

void Launcher::start_fork_server(int number) {
  auto [ours, theirs] = make_socket_pair(SOCK_SEQPACKET);
  Variables variables = clients_variables(number);
  variables[posting_variable] = dump({{"fork_server", ticket_for(theirs.get())},
                                      {"has_gpus", launch_.has_gpus},
                                      {"workspace", workspace_->folder().native()}});
  Lifeline lifeline = start_kept(launch_.command, variables, {theirs.get()}, workspace_->tether());
  fork_servers_.emplace(number, ForkServer{std::move(ours), std::move(lifeline)});
}

int Launcher::fork_server_for(int rank, std::uint64_t seed) const {
  if (fork_servers_.empty()) return launch_.fork_server;
  return fork_servers_.at(client().fork_server_of(rank, fork_variant_of(seed))).orders.get();
}

Variables Launcher::clients_variables(int rank) const {
  Variables variables =
      starting_variables(client(), rank, workspace_->client_files(), launch_.has_gpus);
  variables.merge(launch_.launchers_variables.value_or(Variables{}));
  return variables;
}

std::vector<std::string> Launcher::command_for(int rank) const {
  // torchrun fills this in.
  constexpr std::string_view macro = "${local_rank}";
  std::vector<std::string> words = launch_.command;
  for (std::string& word : words) {
    const std::size_t place = launch_.launchers_variables ? word.find(macro) : std::string::npos;
    if (place != std::string::npos)
      word.replace(place, macro.size(), std::to_string(rank % ranks_per_host_));
  }
  return words;
}

std::unique_ptr<RankProcess> Launcher::start(const detail::Job& job, const Posting& posting) const {
  const Options& options = *job.options;
  const int rank = posting.rank;
  auto [ours, theirs] = make_socket_pair(SOCK_STREAM);
  posix::Descriptor dumps(posix::checked(memfd_create("stacks", MFD_CLOEXEC), "making a file"));
  std::error_code ignored;
  Json fields{{"socket", ticket_for(theirs.get())},
              {"rank", rank},
              {"size", options.ranks},
              {"master_port", master_port},
              {"seed", detail::hash_fields(job.seed, rank, posting.restarts)},
              {"timeout", options.timeout.count()},
              {"now", posting.now.count()},
              {"epoch", epoch_.count()},
              {"uptime", uptime_.count()},
              {"folder", std::filesystem::current_path(ignored).native()},
              {"workspace", workspace_->folder().native()},
              {"dropped_checks", options.checks.drop},
              {"has_gloo", launch_.has_gloo},
              {"tests_resuming", launch_.tests_resuming},
              {"sampled_steps", launch_.sampled_steps},
              {"nudge", options.tuning.nudge ? Json(*options.tuning.nudge) : Json()},
              {"streams", {identity_of(STDOUT_FILENO), identity_of(STDERR_FILENO)}},
              {"has_launcher", launch_.launchers_variables.has_value()},
              {"has_room_to_import", options.ranks * bytes_per_process <= detail::usable_memory()},
              {"has_gpus", launch_.has_gpus},
              {"gpus", ranks_on_host_of(rank, options)},
              {"shapes_only", options.shapes_only},
              {"gpu_memory", options.cluster.gpu_memory}};
  if (!posting.meeting_place.empty()) fields["meeting_place"] = posting.meeting_place;
  Variables variables = torchrun_variables(options, rank, posting.restarts);
  fields["given"] = variables;
  fields["made_up"] = Json::array();
  for (const auto& [name, text] : variables) {
    if (!env_string(name)) fields["made_up"].push_back(name);
  }
  variables["RANKSIM_RUN_DIR"] = posting.run_folder;
  variables[posting_variable] = dump(fields);

  if (const int fork_server = fork_server_for(rank, job.seed); fork_server >= 0) {
    auto [lifeline, reapers] = make_socket_pair(SOCK_STREAM);
    send_order(fork_server, dump(variables),
               {reapers.get(), theirs.get(), dumps.get(), STDOUT_FILENO, STDERR_FILENO});
    return std::make_unique<RankProcess>(client(), std::move(ours), std::move(dumps),
                                         Lifeline(std::move(lifeline), 0));
  }
  variables.merge(clients_variables(rank));
  Lifeline lifeline =
      start_kept(command_for(rank), variables, {theirs.get(), dumps.get()}, workspace_->tether());
  return std::make_unique<RankProcess>(client(), std::move(ours), std::move(dumps),
                                       std::move(lifeline));
}

}  // namespace ranksim::bridge
