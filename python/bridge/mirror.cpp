#include "python/bridge/mirror.hpp"

#include <algorithm>
#include <cstring>

#include "core/support/reject.hpp"
#include "core/tensor/tensor_state.hpp"

namespace ranksim::python {
namespace {

using detail::Access;
using detail::TensorState;

DType dtype_named(const std::string& name) {
  for (int number = 0; number <= static_cast<int>(DType::float64); ++number) {
    if (name_of(static_cast<DType>(number)) == name) return static_cast<DType>(number);
  }
  detail::reject({}, "there is no dtype {}", name);
}

/// As `view_of`, but a storage may hold tensors of several dtypes.
Tensor typed_view(const Tensor& whole, const Json& description, detail::Caller caller) {
  const TensorState& source = *Access::state(whole);
  auto state = detail::make_resource<TensorState>();
  state->storage = source.storage;
  state->dtype = dtype_named(description.at("dtype"));
  state->shape = description.at("shape").get<Shape>();
  state->count = element_count(state->shape, state->dtype, caller);
  state->offset_bytes = description.at("offset");
  state->may_vary = description.at("may_vary");
  state->may_overflow = description.at("may_overflow");
  state->made_at = caller.site;
  if (state->offset_bytes < 0 || state->bytes() > source.bytes() - state->offset_bytes)
    detail::reject(caller.site, "expected a tensor that lies within its storage");
  return Access::wrap<Tensor>(std::move(state));
}

}  // namespace

Mirror::Loan Mirror::lend(const Json& description, std::string_view bytes, Site site) {
  const detail::Caller caller{"tensor", site};
  const std::uint64_t storage = description.at("storage");
  const std::int64_t size = description.at("storage_bytes");
  Copy& copy = copies_[storage];
  if (copy.loans == 0 || copy.whole.nbytes() < size) {
    const bool is_meta = description.at("is_meta");
    copy.whole = allocate_tensor(is_meta ? detail::meta_device() : detail::host_device(), {size},
                                 DType::uint8, caller);
  }
  Loan loan{typed_view(copy.whole, description, caller), storage, description.at("is_output")};
  const TensorState& state = *Access::state(loan.tensor);
  const std::int64_t begin = state.offset_bytes;
  const std::int64_t end = begin + state.bytes();
  if (std::ssize(bytes) != (state.is_meta() ? 0 : state.bytes()))
    detail::reject(site, "expected {} bytes for a tensor, got {}", state.bytes(), bytes.size());

  std::int64_t filled = begin;
  const auto fill_to = [&](std::int64_t limit) {
    if (state.is_meta() || std::min(limit, end) <= filled) return;
    std::memcpy(state.storage->memory + filled, &bytes[static_cast<std::size_t>(filled - begin)],
                static_cast<std::size_t>(std::min(limit, end) - filled));
  };
  for (const auto& [first, last] : copy.outputs) {
    fill_to(first);
    filled = std::max(filled, last);
  }
  fill_to(end);

  ++copy.loans;
  if (loan.is_output) copy.outputs.emplace(begin, end);
  return loan;
}

void Mirror::release(const Loan& loan) {
  Copy& copy = copies_.at(loan.storage);
  if (loan.is_output) {
    const TensorState& state = *Access::state(loan.tensor);
    const auto [first, last] = copy.outputs.equal_range(state.offset_bytes);
    copy.outputs.erase(std::find_if(first, last, [&](const auto& span) {
      return span.second == state.offset_bytes + state.bytes();
    }));
  }
  if (--copy.loans == 0) copies_.erase(loan.storage);
}

std::string Mirror::bytes_of(const Loan& loan) {
  const TensorState& state = *Access::state(loan.tensor);
  if (state.is_meta() || state.count == 0) return {};
  return {reinterpret_cast<const char*>(state.data()), static_cast<std::size_t>(state.bytes())};
}

}  // namespace ranksim::python
