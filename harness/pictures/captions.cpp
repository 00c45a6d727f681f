#include "harness/pictures/captions.hpp"

#include <fmt/core.h>

#include "core/model/call.hpp"
#include "core/numerics/magnitude.hpp"
#include "core/support/text.hpp"

namespace ranksim::harness {

using namespace detail;

std::shared_ptr<const Caption> Captions::make(std::string_view name, std::string_view lane,
                                              Site site, std::string_view note) {
  constexpr std::size_t recent_max = 8192;
  constexpr std::size_t name_max = 200;
  constexpr std::size_t note_max = 1000;
  if (recent_.size() == recent_max) recent_.clear();
  const auto [entry, is_new] =
      recent_.try_emplace({printable(shorten(name, name_max)), std::string(lane),
                           printable(shorten(note, note_max)), site.file, site.line});
  if (is_new) entry->second = std::make_shared<const Caption>(entry->first);
  return entry->second;
}

std::string describe_data(const Call& call) {
  const std::span<const Tensor> tensors = call.read.empty() ? call.written : call.read;
  if (tensors.empty()) return {};
  const std::int64_t count = total_count(call.inputs.empty() ? call.outputs : call.inputs);
  std::string text = fmt::format("{} of {}", count_of(count, "element"), name_of(call.dtype));
  if (type_of(call.kind).reduces) text += fmt::format(", {}", name_of(call.op));
  if (!tensors.front().label().empty()) text += ", " + quote(tensors.front().label());
  return text;
}

}  // namespace ranksim::harness
