#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "core/support/assert.hpp"
#include "core/support/text.hpp"
#include "core/tensor/tensor_state.hpp"
#include "harness/checks/call_terms.hpp"
#include "harness/checks/table.hpp"

namespace ranksim::harness {
namespace {

using namespace detail;
using Respect = CallTerms::Respect;

/// How many elements a rank sends to, and expects from, each group rank that it has a block for.
struct PairCounts {
  Issuer issuer;
  std::map<int, std::int64_t> sent;
  std::map<int, std::int64_t> expected;
};

/// Those of the calls that pair.
struct Arguments {
  /// Those that the check has been spared are on the side of the first.
  void add_echoes(const Pairing& pairing) {
    if (sides.size() != 1) return;
    std::vector<Issuer>& side = sides.begin()->second;
    if (std::ssize(side) < pairing.alike)
      side.assign(pairing.issuers.begin(), pairing.issuers.begin() + pairing.alike);
  }

  /// Whether no earlier call had its terms.
  bool add(const Call& call, const Issuer& issuer) {
    CallTerms terms(call);
    const bool is_as_usual = !sides.empty() && sides.begin()->first == terms;
    const auto [side, is_new] =
        is_as_usual ? std::pair(sides.begin(), false) : sides.try_emplace(std::move(terms));
    side->second.push_back(issuer);
    if (const auto& own = call.read.empty() ? call.written : call.read; own.size() == 1) {
      if (const std::string& label = Access::state(own.front())->label; is_new && !label.empty())
        labels.emplace(issuer.rank, label);
    }
    return is_new;
  }

  std::map<CallTerms, std::vector<Issuer>> sides;
  /// By the first rank of a side.
  std::map<int, std::string> labels;
  std::map<int, PairCounts> counts_by_group_rank;

  /// When the terms first differed; or else, or if counts differed before, when the first was
  /// issued.
  std::uint64_t order = 0;
};

std::map<int, std::int64_t> counts_by_peer(const Call& call, std::span<const Buffer> side,
                                           bool has_blocks) {
  std::map<int, std::int64_t> counts;
  for (int block = 0; block < call.blocks(side); ++block) {
    if (const std::int64_t count = call.block_count(side, block); count != 0) {
      counts.emplace_hint(counts.end(), has_blocks ? block : call.peer, count);
    }
  }
  return counts;
}

std::int64_t count_for(const std::map<int, std::int64_t>& counts, int peer) {
  const auto found = counts.find(peer);
  return found == counts.end() ? 0 : found->second;
}

/// The counts and dtypes of a training block's calls are not those that the program gave it.
void note_blocks(const Arguments& arguments, Finding& finding) {
  std::map<std::string_view, std::vector<int>> ranks_by_block;
  for (const auto& [terms, issuers] : arguments.sides) {
    for (const Issuer& issuer : issuers) ranks_by_block[issuer.made_by].push_back(issuer.rank);
  }
  for (const auto& [block, ranks] : ranks_by_block) {
    if (block.empty()) continue;
    finding.message +=
        fmt::format("\n{} made it in {}", format_ranks(sorted_set(ranks)), quote(block));
    finding.help = "call the block on every rank, with shapes and options that agree";
  }
}

/// Whether no two sides came the same way. A root, or a sender, is expected to have its own.
bool have_branched(const Arguments& arguments) {
  std::vector<Site> ways;
  for (const auto& [terms, issuers] : arguments.sides) {
    if (type_of(terms.kind).peer != PeerRole::none) return false;
    const auto is_taken = [&](const Issuer& issuer) {
      return std::ranges::any_of(ways, [&](Site way) { return is_same_stack(way, issuer.site); });
    };
    if (std::ranges::any_of(issuers, is_taken)) return false;
    ways.push_back(issuers.front().site);
  }
  return true;
}

void note_labels(const Arguments& arguments, Finding& finding) {
  constexpr std::size_t shown_max = 3;
  std::size_t shown = 0;
  for (const auto& [rank, label] : arguments.labels) {
    if (++shown <= shown_max)
      finding.message += fmt::format("\nrank {} passed {}", rank, quote(label));
  }
}

std::optional<Finding> compare_terms(const Arguments& arguments, const std::string& subject,
                                     const JobState& job) {
  if (arguments.sides.size() < 2) return std::nullopt;
  // The first and last terms in order differ in the first respect in which any do.
  const Respect difference =
      arguments.sides.begin()->first.difference_from(arguments.sides.rbegin()->first);
  // A rank may make a block's calls by hand.
  if (difference == Respect::tensors && arguments.sides.size() == 2 &&
      arguments.sides.begin()->first.of_block.empty())
    return std::nullopt;

  Finding finding{.kind = "mismatch"};
  std::map<std::string, std::vector<int>> ranks_by_value;
  // Ranks whose terms differ only in a later respect share a value, but not their votes.
  Sides sides;
  for (const auto& [terms, issuers] : arguments.sides) {
    const std::string value = terms.describe(difference);
    sides.push_back({ranks_of(issuers)});
    for (const Issuer& issuer : issuers) {
      ranks_by_value[value].push_back(issuer.rank);
      finding.sites.push_back(issuer.at(value));
    }
  }
  finding.message =
      fmt::format("ranks disagree on the {} of {}: {}", CallTerms::noun_for(difference), subject,
                  format_sides(sides_of(ranks_by_value)));
  finding.culprits = outvoted(sides);
  RANKSIM_ASSERT(!finding.culprits.empty());
  const bool is_of_tensors = difference == Respect::count || difference == Respect::dtype;
  if (is_of_tensors && have_branched(arguments)) {
    finding.help =
        "these calls come from different lines, so look for a branch or a loop that differs "
        "between ranks";
  } else if (is_of_tensors && arguments.labels.size() > 1 &&
             arguments.labels.begin()->second != arguments.labels.rbegin()->second) {
    finding.help = "go through the same tensors, in one order, on every rank";
  } else if (difference == Respect::count) {
    finding.help = "agree on the count first, say by an all_reduce with max, and pad to it";
  } else if (difference == Respect::dtype) {
    finding.help = "cast to one dtype before the call";
  } else if (difference == Respect::batching) {
    finding.help = "batch the same collectives on every rank, since NCCL plans a batch as a whole";
  } else if (difference == Respect::tuning) {
    finding.help = "give every rank the same NCCL variables, since each plans the call by itself";
  } else if (difference == Respect::members) {
    finding.help = job.words(
        {"have every rank make every group, in one order; or use subgroup or split",
         "have every rank make every group, in one order; or pass use_local_synchronization=True"});
  }
  note_labels(arguments, finding);
  note_blocks(arguments, finding);
  return finding;
}

/// For each group rank, the counts on which it and some other rank agree: sent, and expected.
struct AgreedCounts {
  explicit AgreedCounts(const std::map<int, PairCounts>& all) {
    for (const auto& [from, counts] : all) {
      for (const auto& [to, count] : counts.sent) {
        if (to == from || !all.contains(to) || count_for(all.at(to).expected, from) != count)
          continue;
        sent.emplace(from, count);
        expected.emplace(to, count);
      }
    }
  }

  std::set<std::pair<int, std::int64_t>> sent;
  std::set<std::pair<int, std::int64_t>> expected;
};

std::optional<Finding> compare_pair_counts(const Arguments& arguments, const std::string& subject) {
  const auto& all = arguments.counts_by_group_rank;
  Finding finding{.kind = "mismatch",
                  .help = "exchange the counts first, and take the receiving sizes from them"};
  std::map<int, std::pair<Issuer, int>> disputes_by_rank;
  constexpr int disputes_shown_max = 4;
  int disputes_found = 0;
  std::optional<AgreedCounts> agreed;
  const auto compare = [&](int from, int to) {
    if (!all.contains(from) || !all.contains(to)) return;
    const PairCounts& sender = all.at(from);
    const PairCounts& receiver = all.at(to);
    const std::int64_t sent = count_for(sender.sent, to);
    const std::int64_t expected = count_for(receiver.expected, from);
    if (sent == expected) return;
    // A rank whose count suits its other peers is in the right, unless the other's does too.
    if (!agreed) agreed.emplace(all);
    const bool is_sender_backed = agreed->sent.contains({from, sent});
    const bool is_receiver_backed = agreed->expected.contains({to, expected});
    const auto count = [&](const Issuer& issuer, bool is_right) {
      disputes_by_rank.try_emplace(issuer.rank, issuer, 0).first->second.second += is_right ? 0 : 1;
    };
    count(sender.issuer, is_sender_backed && !is_receiver_backed);
    count(receiver.issuer, is_receiver_backed && !is_sender_backed);
    if (++disputes_found > disputes_shown_max) return;
    finding.message += fmt::format(
        "{}rank {} sends {} to rank {}, which expects {}",
        disputes_found == 1 ? fmt::format("ranks disagree on the splits of {}: ", subject) : "\n",
        sender.issuer.rank, count_of(sent, "element"), receiver.issuer.rank, expected);
  };
  for (const auto& [rank, counts] : all) {
    for (const auto& [to, sent] : counts.sent) compare(rank, to);
    for (const auto& [from, expected] : counts.expected) {
      if (all.contains(from) && !all.at(from).sent.contains(rank)) compare(from, rank);
    }
  }
  if (disputes_by_rank.empty()) return std::nullopt;

  // One rank that is wrong disputes with many; in a single dispute either may be.
  int most = 0;
  for (const auto& [rank, disputes] : disputes_by_rank) most = std::max(most, disputes.second);
  for (const auto& [rank, disputes] : disputes_by_rank) {
    if (disputes.second == most) finding.culprits.push_back(rank);
    finding.sites.push_back(disputes.first.at());
  }
  return finding;
}

/// `mismatch`: calls that pair differ. NCCL never compares them, and hangs or gives wrong numbers.
class MismatchCheck final : public Check {
 public:
  EventKinds interests() const override { return event_kinds<CallIssued>(); }
  bool minds_routine() const override { return false; }

  void observe(const Moment& moment) override {
    const JobState& job = moment.job;
    const auto* issued = moment.live_call();
    if (issued == nullptr) return;
    const Call& call = *issued->call;
    RANKSIM_ASSERT(moment.pairing != nullptr &&
                   moment.pairing->issuers.back().rank == moment.event.rank);
    const Issuer& issuer = moment.pairing->issuers.back();
    const CallKey& key = moment.pairing->key;
    auto& arguments = moment.pairing->slot<Arguments>(this);
    arguments.add_echoes(*moment.pairing);
    if (arguments.add(call, issuer) && arguments.sides.size() <= 2 &&
        !compare_pair_counts(arguments, ""))
      arguments.order = moment.order;
    if (call.type().is_pairwise()) {
      arguments.counts_by_group_rank[job.membership(issuer.rank, key.group)->group_rank] = {
          issuer, counts_by_peer(call, call.inputs, is_wide(call.type().input)),
          counts_by_peer(call, call.outputs, is_wide(call.type().output))};
    }
    if (!moment.pairing->is_complete()) return;
    judge(key, arguments, job);
    arguments = {};
  }

  void close(Pairing& pairing, const JobState& job) override {
    if (!pairing.is_complete()) judge(pairing.key, pairing.slot<Arguments>(this), job);
  }

  void conclude(const JobState&, std::vector<Verdict>& verdicts) override {
    if (firsts_.empty()) return;
    const auto order_of = [](const auto& each) { return each.second.verdict.order; };
    First first =
        std::move(firsts_.extract(std::ranges::min_element(firsts_, {}, order_of)).mapped());
    add_twins_to(first);
    verdicts.push_back(std::move(first.verdict));
  }

 private:
  struct First {
    Verdict verdict;
    std::int64_t position;
    std::set<std::pair<std::string, int>> lines;
  };

  /// One bug shows on each of the groups that a split has made.
  void add_twins_to(First& first) const {
    Finding& finding = first.verdict.finding;
    int twins = 0;
    for (const auto& [group, other] : firsts_) {
      if (other.position != first.position || other.lines != first.lines) continue;
      const Finding& twin = other.verdict.finding;
      finding.culprits.insert(finding.culprits.end(), twin.culprits.begin(), twin.culprits.end());
      finding.victims.insert(finding.victims.end(), twin.victims.begin(), twin.victims.end());
      finding.sites.insert(finding.sites.end(), twin.sites.begin(), twin.sites.end());
      ++twins;
    }
    if (twins == 0) return;
    finding.message +=
        fmt::format("\nthe same call disagrees on {}", count_of(twins, "more group"));
    finding.culprits = sorted_set(std::move(finding.culprits));
    finding.victims = without(sorted_set(std::move(finding.victims)), finding.culprits);
  }

  /// After one mismatch the ranks are out of step, and more follow from it.
  void judge(const CallKey& key, const Arguments& arguments, const JobState& job) {
    RANKSIM_ASSERT(!arguments.sides.empty());
    if (arguments.sides.size() == 1 && arguments.counts_by_group_rank.empty()) return;
    const auto earlier = firsts_.find(key.group);
    if (earlier != firsts_.end() && earlier->second.verdict.order <= arguments.order) return;
    const CallKind kind = arguments.sides.begin()->first.kind;
    const std::string_view noun =
        kind == arguments.sides.rbegin()->first.kind ? name_of(kind) : "call";
    const std::string subject = key.is_transfer()
                                    ? fmt::format("a send from rank {} to rank {} on {}", key.from,
                                                  key.to, job.group_name(key.group))
                                    : job.collective_name(noun, key.position, key.group);
    std::optional<Finding> finding = compare_terms(arguments, subject, job);
    if (!finding) finding = compare_pair_counts(arguments, subject);
    if (!finding) return;
    RANKSIM_ASSERT(!finding->culprits.empty() && finding->sites.size() >= finding->culprits.size());
    finding->victims = without(ranks_of(finding->sites), finding->culprits);
    std::set<std::pair<std::string, int>> lines;
    for (const FindingSite& site : finding->sites) lines.emplace(site.file, site.line);
    firsts_[key.group] = {{*std::move(finding),
                           Verdict::Role::cause_of_stall,
                           arguments.order,
                           {"check_failed", "divergence"}},
                          key.position,
                          std::move(lines)};
  }

  std::map<GroupId, First> firsts_;
};

}  // namespace

std::unique_ptr<Check> make_mismatch_check(const Options&) {
  return std::make_unique<MismatchCheck>();
}

}  // namespace ranksim::harness
