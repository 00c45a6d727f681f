#include "real/launch/job_store.hpp"

#include <fmt/core.h>

#include <ranksim/errors.hpp>

#include "core/platform/device.hpp"
#include "core/store/connection.hpp"
#include "core/store/internal.hpp"
#include "core/support/text.hpp"
#include "real/sockets/socket_address.hpp"

namespace ranksim::real {

using namespace detail;
using namespace std::chrono_literals;

namespace {

constexpr Duration silence_max = 60s;

std::string piece_of(const std::string& key, std::size_t piece) {
  return fmt::format("{}/{}", key, piece);
}

/// The interface that leads to the store leads to the other hosts too, unless the store is here.
std::string routable_host(RankContext& context, const Address& store) {
  std::string own =
      store::Connection::open(context, store, {.site = {}})->release_socket()->local_address().host;
  if (!is_loopback(own) || is_loopback(store.host)) return own;
  return store.host;
}

/// The store's client needs a rank to run in.
struct RankScope {
  explicit RankScope(RankContext& context) { RankContext::set_current(&context); }
  RankScope(const RankScope&) = delete;
  RankScope& operator=(const RankScope&) = delete;
  ~RankScope() { RankContext::set_current(nullptr); }
};

}  // namespace

JobStore& JobStore::of(const JobEnvironment& job) {
  static auto* const store = new JobStore(job);
  return *store;
}

JobStore::JobStore(const JobEnvironment& job)
    : rank_(job.rank),
      platform_(monotonic_time(), {job.store.host, job.spans_hosts && !is_loopback(job.store.host)},
                Random(0, static_cast<std::uint64_t>(job.rank))),
      job_{.options = &options_,
           .backend = Backend::tcp,
           .seed = 0,
           .device = &host_device(),
           .events = this,
           .rendezvous = job.store,
           .rank0_store_port = 0,
           .attempt = 0,
           .faults = nullptr,
           .shared_members = nullptr,
           .join_world = {},
           .run_name = "job"},
      context_(job_, job.rank, platform_) {
  if (job.rank == 0 && !job.launcher_serves_store) {
    try {
      service_.emplace(platform_.listen(job.store.port, store_backlog));
    } catch (const NetworkError& error) {
      throw BackendUnavailableError(fmt::format(
          "cannot serve the job's store: {}; set MASTER_PORT to a free port", error.what()));
    }
  }
  const RankScope scope(context_);
  all_runs_ = open_internal_store(context_, unsited);
  roll_ = call_the_roll(all_runs_, job);
  if (job.spans_hosts) {
    const std::string host = routable_host(context_, job.store);
    reach_ = {host, !is_loopback(job.store.host)};
  } else if (job.store.host == "::1") {
    reach_.host = job.store.host;
  }
}

std::int64_t JobStore::begin_run() {
  const RankScope scope(context_);
  const std::int64_t run = roll_.runs_before + ++runs_begun_;
  if (rank_ == 0) note_run_begun(all_runs_);
  run_ = all_runs_.with_prefix(fmt::format("attempt{}/run{}", roll_.attempt, run), {});
  return run;
}

void JobStore::end_run() {
  const RankScope scope(context_);
  if (rank_ == 0) note_run_ended(all_runs_, roll_.runs_before + runs_begun_);
}

std::int64_t JobStore::add(const std::string& key, std::int64_t amount) {
  const RankScope scope(context_);
  return run_.add(key, amount, unsited);
}

void JobStore::put(const std::string& key, std::string_view value) {
  const RankScope scope(context_);
  std::size_t pieces = 0;
  for (std::size_t at = 0; at < value.size(); at += store::value_bytes_max)
    run_.set(piece_of(key, pieces++), value.substr(at, store::value_bytes_max), unsited);
  run_.set(key, std::to_string(pieces), unsited);
  run_.ping(unsited);
}

bool JobStore::has(const std::string& key) {
  const RankScope scope(context_);
  return run_.check({key}, unsited);
}

std::optional<std::string> JobStore::get(const std::string& key, Duration timeout) {
  const RankScope scope(context_);
  std::size_t pieces = 0;
  try {
    pieces = parse_whole<std::size_t>(run_.get(key, {timeout, {}})).value_or(0);
  } catch (const StoreTimeoutError&) {
    return std::nullopt;
  }
  std::string value;
  for (std::size_t piece = 0; piece < pieces; ++piece)
    value += run_.get(piece_of(key, piece), unsited);
  return value;
}

std::optional<std::string> JobStore::get_from(int writer, const std::string& key) {
  std::int64_t signs = 0;
  for (Duration last_sign = platform_.now(); platform_.now() - last_sign < silence_max;) {
    if (std::optional<std::string> value = get(key, 2s)) return value;
    show_life();
    const std::int64_t before = std::exchange(signs, add(fmt::format("life/{}", writer), 0));
    if (signs != before) last_sign = platform_.now();
  }
  return std::nullopt;
}

void JobStore::erase(const std::string& key) {
  const RankScope scope(context_);
  for (std::size_t piece = 0; run_.delete_key(piece_of(key, piece), unsited);) ++piece;
  run_.delete_key(key, unsited);
}

void JobStore::show_life() { add(fmt::format("life/{}", rank_), 1); }

}  // namespace ranksim::real
