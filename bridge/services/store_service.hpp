#pragma once

#include <map>

#include "bridge/protocol/request.hpp"
#include "core/context/rank_context.hpp"

namespace ranksim::bridge {

/// The part of the job's store that stands for each FileStore, by its path.
class FilePrefixes {
 public:
  const std::string& of(const std::string& path);

 private:
  std::map<std::string, std::string> prefixes_;
  std::map<std::string, int> namesakes_;
};

/// Makes a rank's queries to stores, which its process knows by number. The job's own is 0.
class StoreService {
 public:
  StoreService(detail::RankContext& context, FilePrefixes& files)
      : context_(&context), files_(&files) {}

  /// False if the request is for another service.
  bool serve(const Request& request, Message& reply);
  void close(std::int64_t number) { connections_.erase(number); }

 private:
  struct Connection {
    std::optional<StoreServer> server{};
    Store client{};
  };

  void open(const Request& request, Message& reply);

  detail::RankContext* context_;
  FilePrefixes* files_;
  std::map<std::int64_t, Connection> connections_;
  std::int64_t opened_ = 0;
};

}  // namespace ranksim::bridge
