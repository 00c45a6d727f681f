#pragma once

#include <map>
#include <ranksim/tensor.hpp>

#include "python/bridge/wire.hpp"

namespace ranksim::python {

/// Copies of the tensors that a rank's calls have, laid out as in its process. Tensors that overlap
/// there overlap here, so the engine's rules for in-place calls and its check for races apply.
class Mirror {
 public:
  /// A tensor in the hands of a call.
  struct Loan {
    Tensor tensor;
    /// The address of its storage in the process, which only tells storages apart.
    std::uint64_t storage;
    bool is_output;
  };

  /// `bytes` are its values, which are taken except where an earlier call has yet to deliver.
  Loan lend(const Json& description, std::string_view bytes, Site site);
  void release(const Loan& loan);

  /// Empty for a meta tensor.
  static std::string bytes_of(const Loan& loan);

 private:
  struct Copy {
    Tensor whole;
    int loans = 0;
    /// From which byte to which.
    std::multimap<std::int64_t, std::int64_t> outputs{};
  };

  std::map<std::uint64_t, Copy> copies_;
};

}  // namespace ranksim::python
