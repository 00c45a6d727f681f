#pragma once

#include <future>

#include "real/gpu/abort_pact.hpp"
#include "real/gpu/nccl_calls.hpp"

namespace ranksim::real {

/// For how long an abort may take to stop a kernel: RANKSIM_ABORT_SECONDS, or a minute.
std::chrono::seconds abort_patience();

/// One non-blocking ncclComm_t and its stream, from the exchange of its id to its end. It keeps
/// NCCL's rules: nothing is said to it, or put on its stream, until `is_ready` after the last call.
class NcclComm {
 public:
  NcclComm(const NcclLibrary& nccl, const Gpu& gpu, SharedNotes& notes,
           const detail::GroupLayout& group);
  NcclComm(const NcclComm&) = delete;
  NcclComm& operator=(const NcclComm&) = delete;
  ~NcclComm();

  CUstream stream() const { return stream_.get(); }
  bool has_begun() const { return has_begun_; }

  /// Moves it on, and throws the CommError that it has met, if any.
  bool is_ready();
  /// As one of NCCL's groups. It must be ready.
  void launch(const std::vector<Primitive>& primitives);
  AbortPact& pact() { return pact_; }

  /// Begins its abort, which needs the pact's grace if `is_busy`: if a kernel may be running.
  void give_up(bool is_busy);
  /// After `give_up`: true once nothing on its stream runs any more, which then looks as if all had
  /// gone well. If NCCL hangs before that, the process is ended.
  bool has_stopped();
  /// A step towards its end, when no call needs it any more. True once that has come. Freeing waits
  /// for the whole GPU, so a clean end is put off unless that `is_idle`.
  bool close(bool is_idle);

 private:
  /// False while the grace lasts.
  bool begin_abort();
  void mark_stream_end();
  /// Both ways to free it block, perhaps until other groups' kernels or other ranks have ended.
  void free_in_background(decltype(&::ncclCommAbort) call);
  bool is_freed() const;
  ncclResult_t enqueue(const Primitive& primitive, ncclRedOp_t op) const;
  ncclResult_t enqueue(const Primitive& primitive) const;

  const NcclLibrary* nccl_;
  const Gpu* gpu_;
  SharedNotes* notes_;
  std::string id_key_;
  int rank_;
  int size_;
  Gpu::Stream stream_;
  ncclComm_t comm_ = nullptr;
  AbortPact pact_;
  /// Whether NCCL may yet put something on the stream.
  bool is_launching_ = false;
  bool has_given_up_ = false;
  bool needs_grace_ = false;
  std::optional<Duration> abort_time_;
  CUevent stream_end_ = nullptr;
  /// Whether NCCL has set it up.
  bool has_begun_ = false;
  bool is_finalized_ = false;
  std::future<void> freeing_;
};

}  // namespace ranksim::real
