#include <fmt/core.h>

#include <algorithm>
#include <list>
#include <tuple>

#include "core/support/text.hpp"
#include "harness/checks/call_terms.hpp"
#include "harness/checks/check.hpp"

namespace ranksim::harness {
namespace {

using namespace detail;

struct Issuer {
  int rank;
  Site site;
};

/// How many elements a rank sends to, and expects from, each group rank that it has a block for.
struct PairCounts {
  Issuer issuer;
  std::map<int, std::int64_t> sent;
  std::map<int, std::int64_t> expected;
};

/// The calls that pair: one from each member of a group, or a send and its receive.
struct Pairing {
  void add(const Call& call, Issuer issuer, std::uint64_t event_order) {
    const auto [side, is_new] = sides.try_emplace(CallTerms(call));
    side->second.push_back(issuer);
    if (++calls == 1 || (is_new && sides.size() == 2)) order = event_order;
  }

  std::map<CallTerms, std::vector<Issuer>> sides;
  std::map<int, PairCounts> counts_by_group_rank;
  int calls = 0;
  /// When the calls first differed, or else when the first was issued.
  std::uint64_t order = 0;
};

std::map<int, std::int64_t> counts_by_peer(const Call& call, const std::vector<Buffer>& side,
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

std::optional<Finding> compare_terms(const Pairing& pairing, const std::string& subject) {
  if (pairing.sides.size() < 2) return std::nullopt;
  // The first and last terms in order differ in the first respect in which any do.
  const std::string_view difference =
      pairing.sides.begin()->first.difference_from(pairing.sides.rbegin()->first);

  Finding finding{.kind = "mismatch"};
  std::map<std::string, std::vector<int>> ranks_by_value;
  for (const auto& [terms, issuers] : pairing.sides) {
    const std::string value = terms.describe(difference);
    for (const Issuer& issuer : issuers) {
      ranks_by_value[value].push_back(issuer.rank);
      finding.sites.push_back(
          {.rank = issuer.rank, .file = issuer.site.file, .line = issuer.site.line, .note = value});
    }
  }
  std::vector<std::pair<std::vector<int>, std::string>> values;
  std::vector<std::vector<int>> sides;
  for (auto& [value, ranks] : ranks_by_value) {
    std::ranges::sort(ranks);
    values.emplace_back(ranks, value);
  }
  for (const auto& [terms, issuers] : pairing.sides) {
    std::vector<int>& side = sides.emplace_back();
    for (const Issuer& issuer : issuers) side.push_back(issuer.rank);
  }
  std::ranges::sort(values);

  constexpr std::size_t values_shown_max = 3;
  finding.message = fmt::format("ranks disagree on the {} of {}", difference, subject);
  for (std::size_t index = 0; index < std::min(values.size(), values_shown_max); ++index) {
    finding.message += fmt::format("{} {} on {}", index == 0 ? ":" : ";", values[index].second,
                                   format_ranks(values[index].first));
  }
  if (values.size() > values_shown_max) finding.message += "; and more";
  finding.culprits = outvoted(sides);
  return finding;
}

std::optional<Finding> compare_pair_counts(const Pairing& pairing, const std::string& subject) {
  const auto& all = pairing.counts_by_group_rank;
  Finding finding{.kind = "mismatch"};
  std::map<int, std::pair<Issuer, int>> disputes_by_rank;
  const auto compare = [&](int from, int to) {
    if (!all.contains(from) || !all.contains(to)) return;
    const PairCounts& sender = all.at(from);
    const PairCounts& receiver = all.at(to);
    const std::int64_t sent = count_for(sender.sent, to);
    const std::int64_t expected = count_for(receiver.expected, from);
    if (sent == expected) return;
    for (const Issuer& issuer : {sender.issuer, receiver.issuer}) {
      ++disputes_by_rank.try_emplace(issuer.rank, issuer, 0).first->second.second;
    }
    if (!finding.message.empty()) return;
    finding.message = fmt::format(
        "ranks disagree on the splits of {}: rank {} sends {} to rank {}, which expects {}",
        subject, sender.issuer.rank, count_of(sent, "element"), receiver.issuer.rank, expected);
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
    finding.sites.push_back(
        {.rank = rank, .file = disputes.first.site.file, .line = disputes.first.site.line});
  }
  return finding;
}

/// `mismatch`: calls that pair differ. NCCL never compares them, and hangs or gives wrong numbers.
class MismatchCheck final : public Check {
 public:
  void observe(const Moment& moment) override {
    const auto* issued = moment.event.as<CallIssued>();
    if (issued == nullptr) return;
    if (is_point_to_point(issued->call->kind)) {
      pair_transfer(moment, *issued);
    } else {
      pair_collective(moment, *issued);
    }
  }

  void conclude(const Ledger& ledger, std::vector<Verdict>& verdicts) override {
    for (const auto& [key, pairing] : collectives_) judge_collective(pairing, key, ledger);
    if (first_) verdicts.push_back(*std::move(first_));
  }

 private:
  using CollectiveKey = std::pair<GroupId, std::int64_t>;

  void pair_collective(const Moment& moment, const CallIssued& issued) {
    const Call& call = *issued.call;
    const Issuer issuer{moment.event.rank, call.site};
    const auto entry = collectives_.try_emplace({issued.group, call.sequence}).first;
    Pairing& pairing = entry->second;
    pairing.add(call, issuer, moment.order);
    if (call.kind == CallKind::gather || call.kind == CallKind::scatter ||
        call.kind == CallKind::all_to_all) {
      pairing.counts_by_group_rank
          [moment.ledger.rank(issuer.rank).groups.at(issued.group).group_rank] = {
          issuer, counts_by_peer(call, call.inputs, call.kind != CallKind::gather),
          counts_by_peer(call, call.outputs, call.kind != CallKind::scatter)};
    }
    if (pairing.calls < moment.ledger.members(issued.group).size()) return;
    judge_collective(pairing, entry->first, moment.ledger);
    collectives_.erase(entry);
  }

  void judge_collective(const Pairing& pairing, CollectiveKey key, const Ledger& ledger) {
    if (pairing.sides.size() == 1 && pairing.counts_by_group_rank.empty()) return;
    const CallKind kind = pairing.sides.begin()->first.kind;
    const std::string subject = ledger.collective_name(
        kind == pairing.sides.rbegin()->first.kind ? name_of(kind) : "call", key.second, key.first);
    auto finding = compare_terms(pairing, subject);
    keep_if_first(finding ? std::move(finding) : compare_pair_counts(pairing, subject),
                  pairing.order);
  }

  void pair_transfer(const Moment& moment, const CallIssued& issued) {
    const Call& call = *issued.call;
    const int rank = moment.event.rank;
    const int peer = moment.ledger.members(issued.group)[call.peer];
    const bool sends = call.kind == CallKind::send;
    const int from = sends ? rank : peer;
    const int to = sends ? peer : rank;
    const auto entry = transfers_.try_emplace({issued.group, from, to}).first;
    Unpaired& unpaired = entry->second;
    if (unpaired.halves.empty() || unpaired.are_sends == sends) {
      unpaired.are_sends = sends;
      unpaired.halves.emplace_back().add(call, {rank, call.site}, moment.order);
      return;
    }
    Pairing& pairing = unpaired.halves.front();
    pairing.add(call, {rank, call.site}, moment.order);
    if (pairing.sides.size() > 1) {
      const std::string subject = fmt::format("a send from rank {} to rank {} on {}", from, to,
                                              moment.ledger.group_name(issued.group));
      keep_if_first(compare_terms(pairing, subject), pairing.order);
    }
    unpaired.halves.pop_front();
    if (unpaired.halves.empty()) transfers_.erase(entry);
  }

  /// After one mismatch the ranks are out of step, and more follow from it.
  void keep_if_first(std::optional<Finding> finding, std::uint64_t order) {
    if (!finding || (first_ && first_->order <= order)) return;
    first_ = {
        .finding = *std::move(finding), .role = Verdict::Role::cause_of_stall, .order = order};
  }

  struct Unpaired {
    bool are_sends = false;
    std::list<Pairing> halves;
  };

  std::map<CollectiveKey, Pairing> collectives_;
  std::map<std::tuple<GroupId, int, int>, Unpaired> transfers_;
  std::optional<Verdict> first_;
};

}  // namespace

std::unique_ptr<Check> make_mismatch_check() { return std::make_unique<MismatchCheck>(); }

}  // namespace ranksim::harness
