#pragma once

#include <ranksim/dtype.hpp>
#include <ranksim/reduce_op.hpp>

#include "core/model/call.hpp"
#include "tests/gpu/double/wire.hpp"

namespace gpu_double {

using ranksim::detail::CallKind;

/// One call of NCCL's. Its pointers are the device's.
struct Request {
  std::size_t bytes() const { return count * static_cast<std::size_t>(size_of(dtype)); }

  CallKind kind;
  const void* input;
  void* output;
  std::size_t count;
  ranksim::DType dtype;
  ranksim::ReduceOp op{};
  int peer = 0;
};

/// The kernel of one of NCCL's groups. In a collective each rank sends its input to all, and works
/// out its own result.
class Exchange {
 public:
  enum class Progress { waiting, peer_is_gone, done };

  Exchange(std::vector<Request> requests, int rank, int size)
      : requests_(std::move(requests)), rank_(rank), size_(size) {}

  Progress advance(Wire& wire);
  /// As an aborted kernel may.
  void spoil_outputs() const;

 private:
  std::vector<int> sources_of(const Request& request) const;
  std::size_t output_bytes(const Request& request) const;
  void send(const Request& request, Wire& wire) const;
  /// False if the ranks disagree, and so hang.
  bool deliver(const Request& request, Wire& wire) const;

  std::vector<Request> requests_;
  int rank_;
  int size_;
  bool has_sent_ = false;
  bool hangs_ = false;
  std::size_t delivered_ = 0;
};

}  // namespace gpu_double
