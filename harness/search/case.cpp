#include "harness/search/case.hpp"

#include "core/support/hash.hpp"
#include "harness/state/rank_sets.hpp"
#include "harness/state/settings.hpp"

namespace ranksim::harness {
namespace {

class FixedDraft final : public Draft {
 public:
  explicit FixedDraft(Subject subject) : subject_(std::move(subject)) {}
  Subject build(int) const override { return subject_; }

 private:
  Subject subject_;
};

}  // namespace

std::vector<int> RankMap::operator()(const std::vector<int>& some) const {
  std::vector<int> mapped;
  for (const int rank : some) {
    if ((*this)(rank) != gone) mapped.push_back((*this)(rank));
  }
  return sorted_set(std::move(mapped));
}

Draft::Pointer Draft::of(Options options, detail::Program program) {
  return std::make_shared<FixedDraft>(Subject{std::move(options), std::move(program)});
}

Case Case::of(Draft::Pointer draft, const Options& options) {
  return {std::move(draft), options.ranks, options.seed.value_or(0), options.faults,
          is_added("nondeterminism", options)};
}

Subject Case::build() const {
  Subject subject = draft->build(ranks);
  Options& options = subject.options;
  options.ranks = ranks;
  options.seed = seed;
  options.faults = faults;
  options.expect.reset();
  if (runs_twice) make_run_twice(options);
  validate_run(options);
  return subject;
}

std::uint64_t Case::hash() const {
  std::uint64_t hash = detail::hash_fields(draft->hash(), ranks, runs_twice);
  for (const Fault& fault : faults)
    hash = detail::hash_fields(hash, detail::hash_text(fault.to_string()));
  return hash;
}

void make_run_twice(Options& options) {
  if (!is_dropped("nondeterminism", options) && !is_added("nondeterminism", options))
    options.checks.add.emplace_back("nondeterminism");
}

}  // namespace ranksim::harness
