#include "harness/recording/recording.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <nlohmann/json.hpp>
#include <ranksim/version.hpp>

#include "core/model/faults.hpp"
#include "core/model/options.hpp"
#include "core/support/hash.hpp"
#include "core/support/reject.hpp"
#include "core/support/text.hpp"
#include "harness/recording/fields.hpp"
#include "harness/recording/json_limits.hpp"
#include "harness/recording/whole_file.hpp"
#include "harness/state/settings.hpp"

// docs/replay.md has the format. A change that an earlier release would misread takes a new
// version, and every earlier version must still be read here.
namespace ranksim::harness {

void fields(const Archive& io, RankCommand& it) {
  io("words", it.words);
  io("folder", it.folder);
  io("patience_ns", it.patience);
  io("gpus", it.has_gpus);
  io("gloo", it.has_gloo);
}

namespace {

using detail::reject;

constexpr int format_version = 2;
constexpr std::size_t file_bytes_max = std::size_t{4} << 30U;
constexpr std::string_view opening = "{\n\"format\": \"ranksim recording\",\n\"version\": ";
constexpr std::string_view checksum_key = "\"checksum\": ";

std::string closing_for(std::string_view body) {
  return fmt::format("{}\"{:016x}\"\n}}", checksum_key, detail::hash_text(body));
}

/// A line for each key, and for each item of a long list, so that it can be read and compared.
std::string lay_out(const Json& fields) {
  std::string text = fmt::format("{}{},\n", opening, format_version);
  for (const auto& [key, value] : fields.items()) {
    text += fmt::format("\"{}\": ", key);
    if (value.is_array() && !value.empty()) {
      for (const Json& item : value)
        text += (&item == &value.front() ? "[\n  " : ",\n  ") + item.dump();
      text += "\n]";
    } else {
      text += value.dump();
    }
    text += ",\n";
  }
  return text + closing_for(text) + "\n";
}

/// Undoes what a checkout or an editor may do to any text file. The parser would not mind any of
/// it, but the checksum would.
std::string normalised(std::string text) {
  constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";
  if (text.starts_with(byte_order_mark)) text.erase(0, byte_order_mark.size());
  std::erase(text, '\r');
  text.erase(text.find_last_not_of(" \n") + 1);
  return text;
}

void require_intact(std::string_view text, const std::string& path) {
  if (text.empty()) reject({}, "{}: expected a recording, but the file is empty", path);
  if (!text.starts_with(opening) && !opening.starts_with(text)) {
    if (text.substr(0, 200).find("\"ranksim recording\"") != std::string_view::npos)
      reject({}, "{}: this recording has been edited or reformatted, so it cannot be trusted",
             path);
    reject({}, "{}: expected a recording, as --record writes; a scenario is for 'ranksim run'",
           path);
  }
  const std::size_t end = text.rfind("\n" + std::string(checksum_key));
  const bool has_end = end != std::string_view::npos && text.ends_with("\"\n}");
  if (text.size() > opening.size()) {
    const std::string_view rest = text.substr(opening.size());
    const int version = detail::parse_whole<int>(rest.substr(0, rest.find(','))).value_or(0);
    if (version > format_version) {
      reject({},
             "{}: this recording has format version {}, and ranksim {} reads up to {}; upgrade it",
             path, version, ranksim::version(), format_version);
    }
  }
  if (!has_end)
    reject({}, "{}: this recording is truncated or edited: it does not end with its checksum",
           path);
  if (text.substr(end + 1) != closing_for(text.substr(0, end + 1)))
    reject({}, "{}: this recording has been edited or damaged: its checksum does not match", path);
}

/// A report is printed on trust, so its ranks and faults must be ones that some run could have.
void require_printable(const Report& report) {
  const Options largest{.ranks = detail::ranks_max, .cluster = {.ranks_per_host = 1}};
  const auto require_faults = [&](const std::vector<Fault>& faults) {
    for (const Fault& fault : faults) detail::validate_ranks(fault, largest);
  };
  const auto require_rank = [&](int rank) {
    if (rank < -1 || rank >= largest.ranks) expected("a rank", rank);
  };
  require_faults(report.faults);
  for (const auto* const findings : {&report.findings, &report.restarts}) {
    for (const Finding& finding : *findings) {
      require_faults(finding.faults);
      std::ranges::for_each(finding.culprits, require_rank);
      std::ranges::for_each(finding.victims, require_rank);
      std::ranges::for_each(finding.sites, require_rank, &FindingSite::rank);
    }
  }
}

std::vector<std::string> lines_of(std::string_view text) {
  std::vector<std::string> lines;
  for (std::size_t begin = 0; begin <= text.size(); begin += lines.back().size() + 1)
    lines.emplace_back(detail::first_line(text.substr(begin)));
  return lines;
}

void transfer(const Archive& io, Recording& it) {
  std::vector<std::string> lines;
  if (it.provenance.is_scenario()) lines = lines_of(it.provenance.text);
  io("release", it.release);
  io("engine", it.engine);
  io("test", it.provenance.test);
  io("run", it.provenance.run);
  io("file", it.provenance.file);
  io("description", it.provenance.description);
  io("scenario", lines);
  if (io.reads()) it.provenance.text = detail::join(lines, "\n");
  io.may("command", it.provenance.command);
  io("options", it.options);
  io("report", it.report);
  io.may("fatal_patience_ns", it.fatal_patience);
}

/// In version 1, only its message told an error's cause or an exception's type.
void type_the_error(Json& error) {
  std::string message;
  Archive::reading(error.at("message"), {}).transfer(message);
  std::string type = message.substr(0, message.find(": "));
  if (error.at("kind") == "foreign") Archive::writing(error)("type", type);
  if (message.starts_with("regroup: ") && error.at("kind") == "backend")
    error["cause"] = "late_to_regroup";
}

/// Spells out how an earlier version's run went, where a key that it lacks has another default now.
void migrate(Json& fields) {
  if (fields.at("version") != 1) return;
  fields.at("options")["sockets_only"] = true;
  if (fields.contains("calls")) {
    for (Json& step : fields["calls"]) {
      if (step.contains("error")) type_the_error(step["error"]);
    }
  }
  if (fields.contains("command")) {
    fields["command"].update({{"gpus", false}, {"gloo", false}});
    fields.at("options")["checks"]["drop"].push_back("no_group");
  }
}

}  // namespace

std::string Provenance::title() const {
  if (is_scenario()) return std::filesystem::path(file).stem();
  if (command) {
    for (const std::string& word : command->words) {
      if (word.ends_with(".py")) return std::filesystem::path(word).stem();
    }
  }
  return test.empty() ? "run" : test;
}

Recording Recording::of(Options options, Provenance provenance, const Outcome& outcome) {
  Recording recording{std::string(version()), engine_fingerprint(), std::move(provenance),
                      std::move(options), outcome.report};
  recording.report.outputs = {};
  recording.fatal_patience = outcome.fatal_patience;
  // Its last event is the stop itself.
  if (outcome.was_interrupted && !is_real(recording.options))
    recording.options.limits.events = std::max<std::uint64_t>(outcome.report.events, 2) - 1;
  return recording;
}

std::string Recording::to_text() const {
  Json fields = Json::object();
  transfer(Archive::writing(fields), const_cast<Recording&>(*this));
  if (transcript) fields["calls"] = *transcript;
  return lay_out(fields);
}

void Recording::save(const std::string& path) const { write_whole_file(path, to_text()); }

Recording Recording::load(const std::string& path) {
  return parse(read_whole_file(path, file_bytes_max), path);
}

Recording Recording::parse(std::string bytes, const std::string& path) {
  const std::string text = normalised(std::move(bytes));
  require_intact(text, path);
  Recording recording;
  try {
    Json fields = parse_within_limits(text);
    migrate(fields);
    const Archive io = Archive::reading(fields, {});
    transfer(io, recording);
    if (is_real(recording.options)) {
      io.require("calls");
      recording.transcript = std::make_shared<const Json>(std::move(fields["calls"]));
    }
    Options emulated = recording.options;
    emulated.backend.reset();
    validate_run(emulated);
    io.enter("report", [&](const Archive&) { require_printable(recording.report); });
  } catch (const std::exception& error) {
    const bool is_foreign = !recording.release.empty() && recording.release != version();
    reject({}, "{}: this recording makes no sense: {}{}", path, error.what(),
           is_foreign ? fmt::format("; it is from ranksim {}, and this is {}", recording.release,
                                    version())
                      : "");
  }
  recording.report.expectation = recording.options.expect;
  return recording;
}

}  // namespace ranksim::harness
