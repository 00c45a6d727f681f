#include "python/host/client.hpp"

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <filesystem>
#include <ranksim/environment.hpp>

#include "core/support/reject.hpp"
#include "core/support/text.hpp"
#include "posix/program_search.hpp"

namespace ranksim::python {
namespace {

using bridge::Command;
using detail::quote;
using detail::reject;

std::string_view name_in(std::string_view path) { return path.substr(path.rfind('/') + 1); }

/// Python's own flags, and what follows them.
struct Interpretation {
  std::string flags{};
  std::string module{};
  std::string script{};
};

Interpretation interpret(const Command& command) {
  Interpretation found;
  for (auto word = command.begin() + 1; word != command.end(); ++word) {
    if (!word->starts_with('-')) found.script = *word;
    if (!word->starts_with('-') || *word == "-" || word->starts_with("--")) break;
    const std::size_t taker = word->find_first_of("cmWX");
    found.flags += word->substr(0, taker);
    if (taker == std::string::npos) continue;
    const char flag = (*word)[taker];
    std::string value = word->substr(taker + 1);
    if (value.empty() && word + 1 != command.end()) value = *++word;
    if (flag == 'm') found.module = value;
    if (flag == 'm' || flag == 'c') break;
  }
  return found;
}

bool is_one_of(std::string_view name, std::initializer_list<std::string_view> names) {
  return std::ranges::count(names, name) > 0;
}

/// Whether the program is Python itself, to judge by its name.
bool is_python(std::string_view program) {
  constexpr std::string_view stem = "python";
  const std::string_view name = name_in(program);
  return name.starts_with(stem) &&
         name.find_first_not_of("0123456789.t", stem.size()) == std::string_view::npos;
}

class PythonClient final : public bridge::Client {
 public:
  detail::Language language() const override { return detail::Language::python; }

  Words words() const override {
    return {
        .joining_call = "init_process_group",
        .never_attached =
            "the command ended without starting a Python that ranksim could get into; it must "
            "pass on PYTHONPATH, and the descriptors that it was given",
        .ended_unseen = "ended without Python's shutdown, by a signal or an exit in native code"};
  }

  std::span<const bridge::ClientFile> files() const override { return package_files(); }

  bridge::Variables variables(int rank, const std::string& folder) const override {
    const std::string path = env_string("PYTHONPATH", "");
    bridge::Variables variables{{"PYTHONPATH", path.empty() ? folder : folder + ":" + path},
                                {"PYTHONUNBUFFERED", "1"}};
    // As in a real job, each rank goes through a set of strings in an order of its own.
    if (!env_string("PYTHONHASHSEED")) variables["PYTHONHASHSEED"] = std::to_string(rank + 1);
    return variables;
  }

  void require_usable(const Command& command) const override {
    if (command.empty()) reject({}, "expected a command after --, such as: -- python train.py");
    const std::string& program = command.front();
    if (is_one_of(name_in(program), {"mpirun", "mpiexec", "srun", "deepspeed"})) {
      reject({},
             "expected torchrun, 'accelerate launch', or the command of one rank, such as 'python "
             "train.py', got {}; ranksim exec takes that launcher's place",
             quote(name_in(program)));
    }
    if (!posix::find_program(program)) {
      reject({}, "cannot run {}: there is no such program{}", quote(program),
             program.ends_with(".py") ? "; put python before it" : "");
    }
    if (!is_python(program)) return;

    const auto [flags, module, script] = interpret(command);
    if (const std::size_t flag = flags.find_first_of("EIS"); flag != std::string::npos) {
      reject({},
             "expected Python without -{}, since ranksim gets in by PYTHONPATH and sitecustomize",
             flags[flag]);
    }
    if (std::error_code error; !script.empty() && !std::filesystem::exists(script, error))
      reject({}, "{}: there is no such script", script);
  }

  /// torchrun or `accelerate launch`, under any of their names.
  bool is_launcher(const Command& command) const override {
    if (command.empty()) return false;
    const std::string_view name = name_in(command.front());
    if (is_python(name)) {
      return is_one_of(
          interpret(command).module,
          {"torch.distributed.run", "torch.distributed.launch", "accelerate.commands.launch"});
    }
    return is_one_of(name, {"torchrun", "accelerate-launch"}) ||
           (name == "accelerate" && command.size() > 1 && command[1] == "launch");
  }

  bool can_fork_ranks(const Command& command) const override { return is_python(command.front()); }

  /// A fork keeps its parent's seed of hashes, so it takes two servers for ranks to disagree on the
  /// order of a set. The parity of the bits gives both to each dimension of a mesh. Two may agree
  /// by chance, so each variant has another second one.
  int fork_server_of(int rank, int variant) const override {
    const bool is_odd = std::popcount(static_cast<unsigned>(rank)) % 2 == 1;
    return is_odd && !env_string("PYTHONHASHSEED") ? 1 + variant : 0;
  }

  /// In the format of Python's faulthandler.
  bridge::Stack read_stack(std::string_view dump) const override {
    constexpr std::string_view opening = "\n  File \"";
    constexpr std::string_view middle = "\", line ";
    bridge::Stack stack{dump.substr(0, dump.find("\nExtension modules:")), {}};
    for (std::size_t at = dump.find(opening); at != std::string_view::npos;
         at = dump.find(opening, at + 1)) {
      const std::string_view frame = detail::first_line(dump.substr(at + opening.size()));
      const std::size_t end = frame.rfind(middle);
      if (end == std::string_view::npos) continue;
      const std::string_view rest = frame.substr(end + middle.size());
      stack.frames.push_back(
          {frame.substr(0, end),
           detail::parse_whole<int>(rest.substr(0, rest.find(' '))).value_or(0)});
    }
    return stack;
  }
};

}  // namespace

const bridge::Client& client() {
  static const PythonClient instance;
  return instance;
}

}  // namespace ranksim::python
