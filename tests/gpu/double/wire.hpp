#pragma once

#include <deque>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace gpu_double {

/// Messages between the processes of one communicator, over Unix sockets with abstract names.
class Wire {
 public:
  enum class Lane : char { hello, collective, transfer, will_send, will_receive, garbage };

  Wire(std::string name, int rank, int size);
  Wire(const Wire&) = delete;
  Wire& operator=(const Wire&) = delete;
  ~Wire();

  void send(int peer, Lane lane, const std::string& message);
  /// Moves what bytes it can, and never blocks.
  void pump();
  bool has(int peer, Lane lane) const;
  std::string take(int peer, Lane lane);
  bool has_sent_all_to(int peer) const { return outgoing_[index(peer)].bytes.empty(); }
  bool has_lost(int peer) const { return is_lost_[index(peer)]; }

 private:
  struct End {
    int socket = -1;
    std::string bytes;
    std::size_t sent = 0;
    int peer = -1;
  };

  static std::size_t index(int peer) { return static_cast<std::size_t>(peer); }
  void write(int peer);
  void read(End& end);

  std::string name_;
  int rank_;
  int listener_;
  std::vector<End> outgoing_;
  std::vector<End> incoming_;
  std::vector<bool> is_lost_;
  std::map<std::pair<int, Lane>, std::deque<std::string>> inbox_;
};

}  // namespace gpu_double
