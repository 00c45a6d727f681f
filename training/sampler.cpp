#include <ranksim/sampler.hpp>
#include <stdexcept>

#include "core/context/rank_context.hpp"
#include "core/model/sample_partition.hpp"
#include "core/support/reject.hpp"
#include "core/support/text.hpp"

namespace ranksim {

/// What a sampler and its copies are known to the run by. One made outside a rank has none.
struct detail::SamplerIdentity final : RankResource {
  using RankResource::RankResource;
  ~SamplerIdentity() override { context->emit(SamplerGone{serial}); }

  std::int64_t serial = context->count_sampler();
};

using namespace detail;

namespace {

const ProcessGroup& own_world(Site site) {
  if (RankContext::current() == nullptr) {
    reject(site,
           "DistributedSampler: expected a call from a rank's program; outside one, pass the "
           "number of replicas and the rank");
  }
  return RankContext::current()->world();
}

std::int64_t serial_of(const Ref<SamplerIdentity>& identity) {
  return identity.get() == nullptr ? 0 : identity->serial;
}

void tell_run(const Event::Detail& news) {
  if (const RankContext* const context = RankContext::current()) context->emit(news);
}

}  // namespace

DistributedSampler::DistributedSampler(std::int64_t size, SamplerOptions options, Site site)
    : DistributedSampler(size, own_world(site).size(), own_world(site).rank(), options, site) {}

DistributedSampler::DistributedSampler(std::int64_t size, int replicas, int rank,
                                       SamplerOptions options, Site site)
    : samples_(size), replicas_(replicas), rank_(rank), options_(options), made_at_(site) {
  if (size < 0)
    reject(site, "DistributedSampler: expected a size of 0 or more, got {}{}", size,
           wrap_hint(size));
  if (replicas < 1)
    reject(site, "DistributedSampler: expected 1 replica or more, got {}", replicas);
  if (rank < 0 || rank >= replicas)
    reject(site, "DistributedSampler: expected a rank from 0 to {}, got {}", replicas - 1, rank);
  if (options.drop_last && !options.pad) {
    reject(site,
           "DistributedSampler: expected drop_last or pad = false, got both; the one leaves the "
           "remainder out, and the other serves every sample");
  }
  if (RankContext* const context = RankContext::current())
    identity_ = make_resource<SamplerIdentity>(*context);
}

std::int64_t DistributedSampler::size() const {
  return SamplePartition{samples_, replicas_, options_, epoch_}.length(rank_);
}

std::vector<std::int64_t> DistributedSampler::indices(Site site) const {
  if (RankContext* const context = RankContext::current()) context->pace(site);
  const SamplePartition partition{samples_, replicas_, options_, epoch_};
  std::vector<std::int64_t> share;
  try {
    share = SampleOrder(partition).share(partition, rank_);
  } catch (const std::exception&) {  // bad_alloc, or length_error.
    reject(site, "indices: cannot allocate {} {}", options_.shuffle ? "the order of" : "a share of",
           count_of(options_.shuffle ? samples_ : size(), "sample"));
  }
  tell_run(SamplesServed{&partition, rank_, serial_of(identity_), made_at_, site});
  return share;
}

std::int64_t DistributedSampler::padding() const {
  tell_run(RemainderAsked{RemainderAsked::Kind::padding, samples_, serial_of(identity_), made_at_});
  return SamplePartition{samples_, replicas_, options_, epoch_}.padding(rank_);
}

std::int64_t DistributedSampler::dropped() const {
  tell_run(RemainderAsked{RemainderAsked::Kind::dropped, samples_, serial_of(identity_), made_at_});
  return SamplePartition{samples_, replicas_, options_, epoch_}.dropped();
}

}  // namespace ranksim
