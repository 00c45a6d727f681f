#include "python/host/client.hpp"

#include <ranksim/environment.hpp>

#include "core/support/text.hpp"
#include "python/host/command.hpp"

namespace ranksim::python {
namespace {

using bridge::Command;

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

  void require_usable(const Command& command) const override { require_usable_command(command); }
  bool is_launcher(const Command& command) const override { return python::is_launcher(command); }
  bool can_fork_ranks(const Command& command) const override { return is_python(command.front()); }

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
