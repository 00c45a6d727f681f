#pragma once

#include <future>

#include "real/gpu/noticeboard.hpp"
#include "real/gpu/plan.hpp"

namespace ranksim::real {

/// For how long ncclCommAbort may block: RANKSIM_ABORT_SECONDS, or a minute.
std::chrono::seconds abort_patience();

/// One non-blocking ncclComm_t and its stream, from the exchange of its id to its end. It keeps
/// NCCL's rules: nothing is said to it, or put on its stream, until `is_ready` after the last call.
class NcclComm {
 public:
  NcclComm(const NcclLibrary& nccl, const Gpu& gpu, Noticeboard& board,
           const detail::GroupLayout& group);
  NcclComm(const NcclComm&) = delete;
  NcclComm& operator=(const NcclComm&) = delete;
  ~NcclComm() = default;

  CUstream stream() const { return stream_.get(); }
  bool has_begun() const { return has_begun_; }

  /// Moves it on, and throws the CommError that it has met, if any.
  bool is_ready();
  /// As one of NCCL's groups. It must be ready.
  void launch(const std::vector<Primitive>& primitives);
  /// Returns when nothing of it runs any more. The stream then looks as if all had gone well. If
  /// NCCL hangs in this, the process is ended.
  void abort();
  /// For one with nothing on its stream: a step towards its clean end. True once that has come.
  bool close();

 private:
  void begin(const ncclUniqueId& id);
  ncclResult_t enqueue(const Primitive& primitive, ncclRedOp_t op) const;
  ncclResult_t enqueue(const Primitive& primitive) const;

  const NcclLibrary* nccl_;
  const Gpu* gpu_;
  Noticeboard* board_;
  std::string id_key_;
  int rank_;
  int size_;
  Gpu::Stream stream_;
  ncclComm_t comm_ = nullptr;
  bool is_aborted_ = false;
  /// Whether NCCL has set it up.
  bool has_begun_ = false;
  bool is_finalized_ = false;
  std::future<void> destruction_;
};

}  // namespace ranksim::real
