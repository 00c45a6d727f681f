#include <algorithm>
#include <map>
#include <ranksim/scenario.hpp>
#include <set>

#include "core/model/options.hpp"
#include "core/numerics/convert.hpp"
#include "core/support/reject.hpp"
#include "core/support/text.hpp"
#include "scenarios/language/script.hpp"
#include "scenarios/workloads/built_in.hpp"

namespace ranksim {
namespace scenarios {
namespace {

using detail::quote;

std::map<std::string, Workload>& registry() {
  static std::map<std::string, Workload> workloads{
      {"batch_norm_on_empty_rank", batch_norm_on_empty_rank},
      {"connection_storm", connection_storm},
      {"corrupted_link", corrupted_link},
      {"ddp", ddp},
      {"elastic", elastic},
      {"groups_made_apart", groups_made_apart},
      {"meta_step", meta_step},
      {"moe", moe},
      {"naive_mean_var", naive_mean_var},
      {"nan_on_one_rank", nan_on_one_rank},
      {"padded_metric", padded_metric},
      {"peer_killed", peer_killed},
      {"pipeline", pipeline},
      {"port_probe_race", port_probe_race},
      {"root_in_world_numbering", root_in_world_numbering},
      {"sharded_came", sharded_came},
      {"size_above_int32", size_above_int32},
      {"stale_address", stale_address},
      {"store_barrier_reused", store_barrier_reused},
  };
  return workloads;
}

class Parameters final : public WorkloadParameters {
 public:
  Parameters(Value map, int ranks) : map_(map), ranks_(ranks) {}

  std::int64_t integer(std::string_view key, std::int64_t fallback) override {
    return integer(key, fallback, INT64_MIN, INT64_MAX);
  }
  std::int64_t integer(std::string_view key, std::int64_t fallback, std::int64_t low,
                       std::int64_t high) override {
    const auto value = find(key);
    return value ? value->integer(low, high) : fallback;
  }
  std::int64_t size(std::string_view key, std::int64_t fallback) override {
    const auto value = find(key);
    return value ? value->parsed(detail::parse_size, 0, detail::size_max) : fallback;
  }
  double number(std::string_view key, double fallback) override {
    const auto value = find(key);
    return value ? detail::to_double(value->number()) : fallback;
  }
  std::vector<double> numbers(std::string_view key, std::vector<double> fallback) override {
    const auto value = find(key);
    if (!value) return fallback;
    std::vector<double> listed;
    for (const Value& item : value->one_or_more())
      listed.push_back(detail::to_double(item.number()));
    return listed;
  }
  bool flag(std::string_view key, bool fallback) override {
    const auto value = find(key);
    return value ? value->flag() : fallback;
  }
  std::string text(std::string_view key, std::string_view fallback) override {
    const auto value = find(key);
    return value ? value->text() : std::string(fallback);
  }
  Duration duration(std::string_view key, Duration fallback) override {
    const auto value = find(key);
    return value ? value->duration() : fallback;
  }
  DType dtype(std::string_view key, DType fallback) override {
    const auto value = find(key);
    return value ? value->dtype() : fallback;
  }
  int ranks() const override { return ranks_; }
  [[noreturn]] void reject(std::string_view key, std::string_view cause) override {
    refuse(find(key).value_or(map_).site(), "{}: {}", key, cause);
  }

  std::optional<Value> find(std::string_view key) {
    asked_.emplace(key);
    return map_.find(key);
  }

  void require_all_used() const {
    if (map_.is_map()) Fields(map_, std::vector<std::string_view>(asked_.begin(), asked_.end()));
  }

 private:
  Value map_;
  int ranks_;
  std::set<std::string> asked_;
};

}  // namespace

std::function<void(Rank&)> read_workload(Value workload, int ranks) {
  Parameters parameters(workload, ranks);
  const auto name = workload.is_map() ? parameters.find("name") : workload;
  if (!name) refuse(workload.site(), "workload needs the key 'name'");

  auto found = registry().find(name->text());
  if (found == registry().end()) {
    found = std::ranges::find_if(registry(), [&](const auto& entry) {
      return name->is_word(detail::lowercase(entry.first));
    });
  }
  if (found == registry().end()) {
    std::vector<std::string_view> names;
    for (const auto& [each, factory] : registry()) names.emplace_back(each);
    refuse(name->site(), "there is no workload {}{}", quote(name->text()),
           suggest(name->text(), names));
  }
  auto program = found->second(parameters);
  parameters.require_all_used();
  return program;
}

}  // namespace scenarios

void register_workload(std::string name, Workload workload) {
  if (!workload)
    detail::reject({}, "register_workload: expected a workload, got an empty function");
  const auto [entry, is_new] =
      scenarios::registry().try_emplace(std::move(name), std::move(workload));
  if (!is_new) {
    detail::reject({}, "register_workload: expected a new name, but {} is taken",
                   detail::quote(entry->first));
  }
}

}  // namespace ranksim
