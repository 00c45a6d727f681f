#pragma once

#include <string>
#include <string_view>
#include <vector>

// What can be told of a rank's command before it runs.
namespace ranksim::python {

/// Whether the program is Python itself, to judge by its name.
bool is_python(std::string_view program);

/// Whether it is torchrun or `accelerate launch`, under any of their names.
bool is_launcher(const std::vector<std::string>& command);

/// Throws UsageError for one that is not there, is another launcher, or would keep ranksim out.
void require_usable_command(const std::vector<std::string>& command);

}  // namespace ranksim::python
