#include <fmt/core.h>

#include <ranksim/errors.hpp>
#include <ranksim/store.hpp>

#include "core/net/blocking.hpp"
#include "core/store/server_state.hpp"
#include "core/support/text.hpp"

namespace ranksim {
namespace detail {

StoreServerState::StoreServerState(RankContext& owner, const StoreServerOptions& options)
    : RankResource(owner) {
  const Exclusive exclusive(owner.platform());
  service.emplace(open_listener(owner, options.port, options.backlog, options.site),
                  [&owner](int rank, const Event::Detail& detail) {
                    owner.job().events->observe({rank, owner.platform().now(), detail});
                  });
}

StoreServerState::~StoreServerState() {
  const Exclusive exclusive(context->platform());
  service.reset();
}

std::int64_t StoreServerState::workers() const {
  return service->database().counter(std::string(store::worker_count_key)).value_or(0);
}

}  // namespace detail

using namespace detail;

StoreServer::StoreServer(StoreServerOptions options) {
  RankContext& context = RankContext::require("StoreServer", options.site);
  context.pace(options.site);
  state_ = make_resource<StoreServerState>(context, options);
}

Address StoreServer::address(Site site) const {
  return usable(state_, "address", site).service->address();
}

void StoreServer::wait_for_workers(std::int64_t count, CallOptions options) const {
  constexpr std::string_view name = "wait_for_workers";
  StoreServerState& server = usable(state_, name, options.site);
  RankContext& context = *server.context;
  const Duration timeout = RankContext::timeout_of(name, options, context.options().timeout);
  const Duration deadline = context.deadline_in(timeout);

  const WaitScope wait(context,
                       {.reason = WaitBegan::Reason::store,
                        .site = options.site,
                        .deadline = deadline,
                        .what = "for " + count_of(count, "worker") + " to join its store"});
  const Exclusive exclusive(context.platform());
  server.service->watch(context.waker());
  const bool all_came = context.park_until(deadline, [&] { return server.workers() >= count; });
  server.service->watch({});
  if (!all_came) {
    throw StoreTimeoutError(fmt::format("{}: {} of {} came within {}", name, server.workers(),
                                        count_of(count, "worker"), format_duration(timeout)),
                            options.site);
  }
}

}  // namespace ranksim
