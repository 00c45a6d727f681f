#pragma once

#include <map>
#include <optional>
#include <ranksim/mesh.hpp>
#include <string>
#include <vector>

namespace ranksim {

namespace detail {
struct CameState;
}

struct CameOptions {
  double lr = 0;          ///< Required.
  double beta1 = 0.9;     ///< For the momentum.
  double beta2 = 0.999;   ///< For the squared gradient.
  double beta3 = 0.9999;  ///< For the instability.
  double eps1 = 1e-30;    ///< Added to the squared gradient.
  double eps2 = 1e-16;    ///< Added to the instability.
  /// The most that a parameter's update may have as its root mean square.
  double clip_threshold = 1;
  double weight_decay = 0;
  /// If set, a parameter's step t has 1 - t^-decay_rate in place of beta2.
  std::optional<double> decay_rate{};
};

/// A handle to the CAME optimizer (Luo et al., ACL 2023) for parameters that are spread over a
/// mesh. Every layout gives the result of the unsharded optimizer, but for rounding. Every rank of
/// the mesh adds the same parameters in the same order, even those of which its piece is empty.
class Came {
 public:
  /// Tensors by name, such as "0.exp_avg" for the first parameter's momentum.
  using State = std::map<std::string, Tensor>;

  Came(const Mesh& mesh, CameOptions options, Site site = Site::here());

  /// `piece` is this rank's, and steps write to it. It is float16, bfloat16, float32 or float64.
  void add(Tensor piece, Layout layout, Site site = Site::here());

  /// One gradient for each parameter, as added: the piece of a gradient that has been reduced over
  /// its replicas, in any of the four dtypes. Null, on all ranks alike, skips a parameter.
  ///
  /// It makes three all_reduces on the mesh's group for the whole model, or fewer if less is split.
  /// A step that throws has changed nothing on this rank.
  void step(const std::vector<Tensor>& gradients, CallOptions options = {});

  const CameOptions& options() const;
  /// For a schedule. Unlike the first rate, it may be 0.
  void set_lr(double lr, Site site = Site::here());

  /// A copy of the state of this rank's pieces. It sends nothing.
  State state(Site site = Site::here()) const;
  /// The state of the whole parameters, on every rank, which fits any mesh and layouts. Every rank
  /// calls it, and it makes an all_gather for each tensor that is split.
  State gather_state(CallOptions options = {}) const;
  /// Takes a copy of either kind. It changes nothing unless all of it fits.
  void restore(const State& state, Site site = Site::here());

 private:
  detail::Ref<detail::CameState> state_;
};

}  // namespace ranksim
