#include "harness/replay/transcript_json.hpp"

#include <fmt/core.h>

#include <nlohmann/json.hpp>
#include <stdexcept>
#include <utility>

#include "harness/replay/step_fields.hpp"

namespace ranksim::harness {
namespace {

template <std::size_t... Index>
void make_blank(Step::Action& action, StepKind kind, std::index_sequence<Index...>) {
  ((kind == StepKind{Index} ? static_cast<void>(action.emplace<Index>()) : void()), ...);
}

}  // namespace

void fields(const Archive& io, Step& it) {
  StepKind kind{it.action.index()};
  io.need("step", kind);
  if (io.reads())
    make_blank(it.action, kind, std::make_index_sequence<std::variant_size_v<Step::Action>>());
  io.may("rank", it.rank, detail::no_rank);
  io.need("time_ns", it.time);
  std::visit([&](auto& action) { fields(io, action); }, it.action);
}

Json transcript_to_json(const Transcript& transcript) {
  Json list;
  Archive::writing(list).transfer(const_cast<std::vector<Step>&>(transcript.steps));
  return list;
}

Transcript transcript_from_json(const Json& json) {
  if (!json.is_array()) expected("the transcript to be an array of steps", json);
  Transcript transcript;
  const Archive::Reading terms{.time_min = Duration::zero(), .files = &transcript.files};
  transcript.steps.resize(json.size());
  for (std::size_t index = 0; index < json.size(); ++index) {
    try {
      Archive::reading(json[index], terms).transfer(transcript.steps[index]);
    } catch (const std::exception& error) {
      refuse_step(index, error.what());
    }
  }
  return transcript;
}

void refuse_step(std::size_t index, std::string_view cause) {
  throw std::invalid_argument(fmt::format("step {} of the transcript: {}", index + 1, cause));
}

}  // namespace ranksim::harness
