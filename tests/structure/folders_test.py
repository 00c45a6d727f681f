"""Holds this tree to the rules of its folders, and shows that each rule can fail."""

import tempfile
import unittest
from pathlib import Path

import rules

ROOT = Path(__file__).resolve().parents[2]

SMALL_TREE = {
    "core/include/ranksim/rank.hpp": "",
    "core/text.hpp": "",
    "emulator/fiber.hpp": "",
    "harness/include/ranksim/run.hpp": "",
    "harness/CMakeLists.txt": "ranksim_library(\n  harness a.cpp)\nranksim_library(gtest b.cpp)",
    "real/CMakeLists.txt": "ranksim_library(real a.cpp)",
    "real/launch.hpp": "",
    "core/support/text.hpp": "",
    "core/group/call.hpp": "",
    "posix/socket.hpp": "",
    "scenarios/value.hpp": "",
    "tests/support.hpp": "",
}
PUBLIC = "core/include/ranksim/new.hpp"

ALLOWED = [
    ("python/a.cpp", '#include "posix/socket.hpp"'),
    ("posix/a.cpp", '#include "core/support/text.hpp"'),
    ("core/group/a.cpp", '#include "core/support/text.hpp"'),
    (PUBLIC, "enum class Backend { nccl };  // Takes a cudaStream_t."),
    ("emulator/a.cpp", "#include <boost/fiber/fiber.hpp>\n#include <sys/mman.h>"),
    ("harness/include/ranksim/new.hpp", "#include <ranksim/rank.hpp>\n#include <vector>"),
    ("core/a.cpp", "// #include <cuda.h>"),
    ("cli/CMakeLists.txt", "target_link_libraries(a PRIVATE ranksim_harness) # Boost::fiber"),
]

FORBIDDEN = [
    ("core/support/a.cpp", '#include "core/group/call.hpp"', "comes before core/group/"),
    ("core/group/a.cpp", '#include "core/text.hpp"', "core/group/ comes before core/"),
    ("core/new/a.cpp", '#include "core/support/text.hpp"', "no rule knows this folder"),
    ("posix/a.cpp", '#include "core/group/call.hpp"', "posix/ may not use core/"),
    ("emulator/a.cpp", '#include "real/launch.hpp"', "emulator/ may not use real/"),
    ("emulator/a.cpp", '#include "../real/launch.hpp"', "emulator/ may not use real/"),
    ("real/gpu/a.cu", "  # include <emulator/fiber.hpp>", "real/ may not use emulator/"),
    ("core/a.hpp", "#include <ranksim/run.hpp>", "core/ may not use harness/"),
    ("python/a.cpp.in", '#include "scenarios/value.hpp"', "python/ may not use scenarios/"),
    ("python/a.cpp", '#include "real/launch.hpp"', "python/ may not use real/"),
    ("scenarios/a.cpp", '#include "emulator/fiber.hpp"', "scenarios/ may not use emulator/"),
    ("cli/a.cpp", '#include "tests/support.hpp"', "cli/ may not use tests/"),
    ("harness/a.cpp", "#include <boost/fiber/fiber.hpp>", "harness/ may not use Boost"),
    ("core/a.cpp", "#include <cuda_runtime.h>", "core/ may not use CUDA"),
    ("cli/a.cpp", '#include "nccl.h"', "cli/ may not use NCCL"),
    ("core/a.cpp", "#include <absl/strings/str_cat.h>", "no rule knows this header"),
    (PUBLIC, '#include "core/text.hpp"', "a public header may not include a private one"),
    (PUBLIC, "#include <ranksim/run.hpp>", "core/ may not use harness/"),
    (PUBLIC, "#include <fmt/core.h>", "a public header may not include fmt"),
    ("real/include/ranksim/a.hpp", "#include <nccl.h>", "a public header may not include NCCL"),
    (PUBLIC, "struct CUstream_st;", "may not name a type of Boost, CUDA or NCCL"),
    (PUBLIC, "void use(struct ncclComm*);", "may not name a type of Boost, CUDA or NCCL"),
    ("emulator/CMakeLists.txt", "target_link_libraries(a\n  PUBLIC ranksim_real)", "use real/"),
    ("core/x/CMakeLists.txt", "target_link_libraries(a PRIVATE ranksim::gtest)", "use harness/"),
    ("cli/CMakeLists.txt", "target_link_libraries(a $<BUILD_INTERFACE:Boost::fiber>)", "use Boost"),
    ("core/CMakeLists.txt", "target_link_libraries(a PRIVATE ssl)", "no rule knows this target"),
]


def violations_with(name, text):
    with tempfile.TemporaryDirectory() as folder:
        for file, content in (SMALL_TREE | {name: text}).items():
            path = Path(folder, file)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(content)
        return rules.violations(Path(folder))


class Folders(unittest.TestCase):
    def test_this_tree_keeps_the_rules(self):
        violations = rules.violations(ROOT)
        self.assertFalse(violations, "\n" + "\n".join(violations))

    def test_every_top_folder_has_a_rule_and_is_read(self):
        built = {file.parent.name for file in ROOT.glob("*/CMakeLists.txt")} - {"tests", "bench"}
        self.assertEqual(built, set(rules.USES))
        self.assertEqual({file.parts[0] for file, _ in rules.includes(ROOT)}, built)
        self.assertEqual({file.parts[0] for file, _ in rules.links(ROOT)}, built)

    def test_allowed_uses_pass(self):
        for name, text in ALLOWED:
            with self.subTest(text):
                self.assertEqual(violations_with(name, text), [])

    def test_forbidden_uses_are_named(self):
        for name, text, verdict in FORBIDDEN:
            with self.subTest(text):
                self.assertRegex(
                    "\n".join(violations_with(name, text)), rf"\A{name}: .*{verdict}\Z"
                )


if __name__ == "__main__":
    unittest.main()
