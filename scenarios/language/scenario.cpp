#include <array>
#include <cerrno>
#include <cstdio>
#include <ranksim/scenario.hpp>
#include <system_error>

#include "scenarios/language/run_options.hpp"
#include "scenarios/language/script.hpp"
#include "scenarios/language/workload.hpp"

namespace ranksim {

using namespace scenarios;

namespace {

constexpr std::size_t file_bytes_max = std::size_t{16} << 20U;

std::string read_file(const std::string& path) {
  const auto fail = [&](const std::string& cause) {
    return ScenarioError(fmt::format("{}: cannot read it: {}", path, cause));
  };
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file(std::fopen(path.c_str(), "rb"),
                                                             std::fclose);
  if (!file) throw fail(std::generic_category().message(errno));
  std::string text;
  std::array<char, 65536> block{};
  while (std::feof(file.get()) == 0) {
    text.append(block.data(), std::fread(block.data(), 1, block.size(), file.get()));
    if (std::ferror(file.get()) != 0) throw fail(std::generic_category().message(errno));
    if (text.size() > file_bytes_max)
      throw fail(fmt::format("it is over the limit of {} MiB", file_bytes_max >> 20U));
  }
  return text;
}

}  // namespace

Scenario parse_scenario(std::string_view text, std::string name, ScenarioOptions options) {
  // Every Site of the program points into this.
  const auto file = std::make_shared<const std::string>(std::move(name));
  const Node::Pointer document = parse_document(text, file->c_str());
  const Fields fields(Value(*document, "a scenario"),
                      {"ranks", "steps", "workload", "description", "seed", "timeout", "algorithm",
                       "numerics", "cluster", "store", "groups", "expect", "strict", "limits",
                       "stack_size", "faults", "restarts", "checks", "schedule"});

  Scenario scenario{.options = read_options(fields, options)};
  if (const auto description = fields.find("description"); description && !description->is_null())
    scenario.description = description->text();
  fields.at_most_one_of({"steps", "workload"});
  fields.at_most_one_of({"groups", "workload"});
  const auto workload = fields.find("workload");
  auto program = workload ? read_workload(*workload, scenario.options.ranks)
                          : read_script(fields, scenario.options);
  scenario.program = [file, program = std::move(program)](Rank& self) { program(self); };
  return scenario;
}

Scenario load_scenario(const std::string& path, ScenarioOptions options) {
  return parse_scenario(read_file(path), path, options);
}

}  // namespace ranksim
