#pragma once

#include <ranksim/store.hpp>

#include "core/context/rank_context.hpp"
#include "core/store/service.hpp"

namespace ranksim::detail {

struct StoreServerState final : RankResource {
  static constexpr std::string_view noun = "StoreServer";
  StoreServerState(RankContext& owner, const StoreServerOptions& options);
  ~StoreServerState() override;

  std::int64_t workers() const;

  std::optional<store::Service> service;
};

}  // namespace ranksim::detail
