#include "real/gpu/nccl_comm.hpp"

#include <fmt/core.h>

#include <ranksim/environment.hpp>
#include <ranksim/errors.hpp>

#include "core/support/assert.hpp"

namespace ranksim::real {

using namespace detail;
using namespace std::chrono_literals;

namespace {

ncclDataType_t nccl_type_of(DType dtype) {
  switch (dtype) {
    case DType::int8: return ncclInt8;
    case DType::boolean:
    case DType::uint8: return ncclUint8;
    case DType::int32: return ncclInt32;
    case DType::uint32: return ncclUint32;
    case DType::int64: return ncclInt64;
    case DType::uint64: return ncclUint64;
    case DType::float8_e4m3: return ncclFloat8e4m3;
    case DType::float8_e5m2: return ncclFloat8e5m2;
    case DType::float16: return ncclFloat16;
    case DType::bfloat16: return ncclBfloat16;
    case DType::float32: return ncclFloat32;
    case DType::float64: return ncclFloat64;
  }
  broken_invariant("a DType outside the enum");
}

/// A sum of bools would wrap, so as in PyTorch it is their maximum.
ncclRedOp_t nccl_op_of(ReduceOp::Kind kind, DType dtype) {
  switch (kind) {
    case ReduceOp::Kind::sum: return dtype == DType::boolean ? ncclMax : ncclSum;
    case ReduceOp::Kind::product: return ncclProd;
    case ReduceOp::Kind::min: return ncclMin;
    case ReduceOp::Kind::max: return ncclMax;
    case ReduceOp::Kind::avg: return ncclAvg;
    case ReduceOp::Kind::premul_sum:
    case ReduceOp::Kind::band:
    case ReduceOp::Kind::bor:
    case ReduceOp::Kind::bxor: break;
  }
  broken_invariant("NCCL has no such built-in op");
}

}  // namespace

std::chrono::seconds abort_patience() {
  return std::chrono::seconds(
      std::clamp<std::int64_t>(env_integer("RANKSIM_ABORT_SECONDS", 60), 1, 1'000'000));
}

NcclComm::NcclComm(const NcclLibrary& nccl, const Gpu& gpu, SharedNotes& notes,
                   const GroupLayout& group)
    : nccl_(&nccl),
      gpu_(&gpu),
      notes_(&notes),
      id_key_(fmt::format("nccl/{:x}/id", group.id)),
      rank_(group.rank),
      size_(group.size()),
      stream_(gpu.make_stream()),
      pact_(notes, group) {}

NcclComm::~NcclComm() {
  notes_->forget(id_key_);
  if (stream_end_ != nullptr) gpu_->cuda().cuEventDestroy(stream_end_);
}

bool NcclComm::is_ready() {
  gpu_->cuda();
  if (comm_ == nullptr) {
    ncclUniqueId id{};
    if (rank_ == 0) {
      nccl_->check(nccl_->ncclGetUniqueId(&id), "making a unique id");
      notes_->post(id_key_, {id.internal, sizeof id.internal});
    } else if (const std::string& posted = notes_->look(id_key_, 2ms).text; !posted.empty()) {
      posted.copy(id.internal, sizeof id.internal);
    } else if (notes_->is_lost()) {
      throw StoreError("lost the store, which holds the group's unique id");
    } else {
      return false;
    }
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.blocking = 0;
    nccl_->check(nccl_->ncclCommInitRankConfig(&comm_, size_, id, rank_, &config),
                 "making a communicator");
  }
  ncclResult_t state = ncclSuccess;
  nccl_->check(nccl_->ncclCommGetAsyncError(comm_, &state), "being asked for its state");
  nccl_->check(state, has_begun_ ? "carrying out a call" : "making a communicator");
  has_begun_ |= state == ncclSuccess;
  is_launching_ &= state != ncclSuccess;
  return state == ncclSuccess;
}

ncclResult_t NcclComm::enqueue(const Primitive& primitive, ncclRedOp_t op) const {
  const auto& [kind, input, output, signed_count, dtype, own_op, peer] = primitive;
  const auto count = static_cast<std::size_t>(signed_count);
  const ncclDataType_t type = nccl_type_of(dtype);
  switch (kind) {
    case CallKind::all_reduce:
      return nccl_->ncclAllReduce(input, output, count, type, op, comm_, stream());
    case CallKind::reduce:
      return nccl_->ncclReduce(input, output, count, type, op, peer, comm_, stream());
    case CallKind::broadcast:
      return nccl_->ncclBroadcast(input, output, count, type, peer, comm_, stream());
    case CallKind::all_gather:
      return nccl_->ncclAllGather(input, output, count, type, comm_, stream());
    case CallKind::reduce_scatter:
      return nccl_->ncclReduceScatter(input, output, count, type, op, comm_, stream());
    case CallKind::send: return nccl_->ncclSend(input, count, type, peer, comm_, stream());
    case CallKind::recv: return nccl_->ncclRecv(output, count, type, peer, comm_, stream());
    default: broken_invariant("NCCL has no such call");
  }
}

ncclResult_t NcclComm::enqueue(const Primitive& primitive) const {
  if (primitive.op.kind != ReduceOp::Kind::premul_sum)
    return enqueue(primitive, nccl_op_of(primitive.op.kind, primitive.dtype));
  ElementBytes factor = to_element(primitive.op.factor, primitive.dtype);
  ncclRedOp_t op = ncclSum;
  ncclResult_t result = nccl_->ncclRedOpCreatePreMulSum(
      &op, factor.bytes.data(), nccl_type_of(primitive.dtype), ncclScalarHostImmediate, comm_);
  if (result != ncclSuccess) return result;
  result = enqueue(primitive, op);
  nccl_->ncclRedOpDestroy(op, comm_);
  return result;
}

void NcclComm::launch(const std::vector<Primitive>& primitives) {
  if (primitives.empty()) return;
  nccl_->check(nccl_->ncclGroupStart(), "starting a call");
  is_launching_ = true;
  // The group's depth is the thread's, so it must be ended whatever happens.
  ncclResult_t result = ncclSuccess;
  for (const Primitive& primitive : primitives) {
    if (result == ncclSuccess || result == ncclInProgress) result = enqueue(primitive);
  }
  const ncclResult_t of_all = nccl_->ncclGroupEnd();
  nccl_->check(result, "starting a call");
  nccl_->check(of_all, "starting a call");
}

void NcclComm::give_up(bool is_busy) {
  if (std::exchange(has_given_up_, true)) return;
  needs_grace_ = is_busy;
  pact_.give_notice();
}

void NcclComm::free_in_background(decltype(&::ncclCommAbort) call) {
  freeing_ =
      std::async(std::launch::async, [gpu = gpu_, call, comm = std::exchange(comm_, nullptr)] {
        gpu->cuda();
        if (comm != nullptr) call(comm);
      });
}

bool NcclComm::is_freed() const {
  return freeing_.valid() && freeing_.wait_for(0s) == std::future_status::ready;
}

// A GPU that has failed runs nothing any more, so errors here count as the stream's end.
void NcclComm::mark_stream_end() {
  const CudaLibrary& cuda = gpu_->cuda();
  if (cuda.cuEventCreate(&stream_end_, CU_EVENT_DISABLE_TIMING) == CUDA_SUCCESS)
    cuda.cuEventRecord(stream_end_, stream());
}

bool NcclComm::begin_abort() {
  if (abort_time_) return true;
  if (needs_grace_ && !pact_.may_abort()) return false;
  abort_time_ = notes_->now();
  if (!is_launching_) mark_stream_end();
  free_in_background(nccl_->ncclCommAbort);
  return true;
}

bool NcclComm::has_stopped() {
  if (!begin_abort()) return false;
  if (is_launching_ && is_freed()) {
    is_launching_ = false;
    mark_stream_end();
  }
  if (!is_launching_ &&
      (stream_end_ == nullptr || gpu_->cuda().cuEventQuery(stream_end_) != CUDA_ERROR_NOT_READY))
    return true;
  if (notes_->now() - *abort_time_ < abort_patience()) return false;
  fmt::print(stderr, "ncclCommAbort has not stopped a call in {} s, so this process ends\n",
             abort_patience().count());
  std::abort();
}

bool NcclComm::close(bool is_idle) {
  if (has_given_up_) begin_abort();
  if (has_given_up_ || freeing_.valid()) return is_freed();
  try {
    // The other members cannot finish setting it up without this one.
    if (!is_ready()) return false;
    if (!std::exchange(is_finalized_, true)) {
      nccl_->check(nccl_->ncclCommFinalize(comm_), "closing a communicator");
    } else if (is_idle) {
      free_in_background(nccl_->ncclCommDestroy);
    }
  } catch (const CommError&) {
    has_given_up_ = true;
  }
  return false;
}

}  // namespace ranksim::real
