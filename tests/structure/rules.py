"""What each folder may include and link."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

USES = {
    "core": [],
    "posix": ["core/include", "core/support"],
    "training": ["core"],
    "emulator": ["core"],
    "real": ["core", "posix"],
    "harness": ["core", "posix", "training", "emulator", "real"],
    "scenarios": ["core", "training", "harness"],
    "dumps": ["core", "posix", "harness", "scenarios/include", "scenarios/language"],
    "bridge": ["core", "posix"],
    "python": ["core", "posix", "bridge"],
    "ptx": ["core/include", "core/support", "core/numerics"],
    "stand_in": ["core", "posix", "bridge", "ptx"],
    "tools": ["core", "harness", "scenarios"],
    "cli": "core posix emulator real harness scenarios dumps bridge python stand_in".split(),
}
# A subfolder may include only those before it. The files beside the subfolders come last.
LAYERS = {
    "core": "support numerics model planning platform kernels context memory tensor streams net "
    "store algorithms engine group rank",
    "emulator": "fibers scheduler network shortcuts processes faults",
    "real": "sockets journal launch gpu",
    "harness": "state diagnosis checks report run pictures sandbox recording replay search "
    "comparison flags gtest",
    "scenarios": "workloads language shrink",
    "dumps": "records files logs",
    "bridge": "protocol services processes",
    "python": "host ranksim",
    "ptx": "reading code instructions running",
    "stand_in": "protocol library binaries machine work cuda nccl mpi launch",
    "cli": "common bench exec compare precision",
}


class Library(NamedTuple):
    name: str
    headers: str
    targets: str
    folders: list[str]
    is_public: bool = False


LIBRARIES = [
    Library("Boost", "boost/", "Boost::", ["emulator"]),
    Library("CLI11", "CLI/", "CLI11::", ["harness"]),
    Library("CUDA", r"cuda|cublas|nvrtc|nvml|cub/|thrust/", "CUDA::", ["real"]),
    Library("Eigen", "Eigen/", "Eigen3::", ["core", "training", "scenarios"], is_public=True),
    Library("elfutils", r"elfutils/|dwarf\.h|gelf\.h", "ranksim::detail_(dw|elf)", ["stand_in"]),
    Library("fmt", "fmt/", "fmt::", list(USES)),
    Library("GoogleTest", "gtest/", "GTest::", ["harness"], is_public=True),
    Library("Highway", "hwy/", "hwy::", ["core"]),
    Library("ICU", "unicode/", "ICU::", ["scenarios", "dumps"]),
    Library("libarchive", "archive", "ranksim::detail_archive", ["dumps"]),
    Library("LZ4", "lz4", "ranksim::detail_lz4", ["ptx"]),
    Library("NCCL", "nccl", "nccl", ["real"]),
    Library(
        "nlohmann-json",
        "nlohmann/",
        "nlohmann_",
        ["harness", "scenarios", "dumps", "bridge", "stand_in", "cli", "tools"],
    ),
    Library("PyTorch", "ATen/|c10/|torch/", "torch", ["python"]),
    Library("xxHash", "xxh", "xxhash", ["core"]),
    Library("yaml-cpp", "yaml-cpp/", "yaml-cpp", ["scenarios"]),
    Library("Zstandard", "zstd", "ranksim::detail_zstd", ["ptx"]),
]
SYSTEM_HEADER = r"((arpa|gnu|linux|net|netinet|sanitizer|sys)/)?[\w-]+(\.h)?"
SYSTEM_TARGET = r"Threads::Threads|CMAKE_DL_LIBS"
LINK_KEYWORD = r"PUBLIC|PRIVATE|INTERFACE|IF|TARGET_EXISTS|(BUILD|INSTALL)_INTERFACE"
# A declaration needs no header.
FOREIGN_TYPE = r"\b(boost\b|cuda[A-Z]\w*|CU[a-z]\w*|nccl[A-Z]\w*)"
SOURCE_SUFFIXES = {".cpp", ".hpp", ".c", ".h", ".cu", ".cuh", ".in"}


def is_public(file: Path) -> bool:
    return file.parts[1:3] == ("include", "ranksim")


def find_header(root: Path, file: Path, name: str) -> Path | None:
    """The file of this project that an #include names, from the root."""
    for folder in [file.parent, Path(), *(Path(top, "include") for top in USES)]:
        header = Path(os.path.normpath(folder / name))
        if (root / header).is_file():
            return header
    return None


def judge_folder(user: str, used: Path) -> str | None:
    """`used` is a header, or a top folder whose library is linked."""
    for allowed in map(Path, [user, *USES[user]]):
        if used.is_relative_to(allowed) or allowed.is_relative_to(used):
            return None
    return f"{user}/ may not use {used.parts[0]}/"


def layer_of(file: Path) -> int | None:
    top, *folders = file.parent.parts
    layers = LAYERS.get(top, "").split()
    if not folders:
        return len(layers)
    return layers.index(folders[0]) if folders[0] in layers else None


def judge_layers(file: Path, header: Path) -> str | None:
    if file.parts[0] != header.parts[0] or is_public(header):
        return None
    own, used = layer_of(file), layer_of(header)
    if own is None or used is None:
        return "no rule knows this folder"
    return None if used <= own else f"{file.parent}/ comes before {header.parent}/"


def judge_library(user: str, library: Library) -> str | None:
    return None if user in library.folders else f"{user}/ may not use {library.name}"


def judge_include(root: Path, file: Path, name: str) -> str | None:
    if header := find_header(root, file, name):
        if is_public(file) and not is_public(header):
            return "a public header may not include a private one"
        return judge_folder(file.parts[0], header) or judge_layers(file, header)
    for library in LIBRARIES:
        if re.match(library.headers, name):
            if is_public(file) and not library.is_public:
                return f"a public header may not include {library.name}"
            return judge_library(file.parts[0], library)
    return None if re.fullmatch(SYSTEM_HEADER, name) else "no rule knows this header"


def judge_link(user: str, target: str, owners: dict[str, str]) -> str | None:
    if owner := owners.get(target.replace("ranksim::", "ranksim_")):
        return judge_folder(user, Path(owner))
    for library in LIBRARIES:
        if re.match(library.targets, target):
            return judge_library(user, library)
    return None if re.fullmatch(SYSTEM_TARGET, target) else "no rule knows this target"


def includes(root: Path) -> Iterator[tuple[Path, str]]:
    for top in USES:
        for path in sorted((root / top).rglob("*")):
            if path.suffix in SOURCE_SUFFIXES:
                for name in re.findall(r'^\s*#\s*include\s*[<"](.+?)[>"]', path.read_text(), re.M):
                    yield path.relative_to(root), name


def foreign_types(root: Path) -> Iterator[tuple[Path, str]]:
    for path in sorted(root.glob("*/include/ranksim/**/*.hpp")):
        code = re.sub(r"//.*|#\s*include.*", "", path.read_text())
        yield from ((path.relative_to(root), name) for name in re.findall(FOREIGN_TYPE, code))


def cmake_calls(root: Path, command: str) -> Iterator[tuple[Path, list[str]]]:
    """The words of each call of `command` in the top folders."""
    for top in USES:
        for path in sorted((root / top).rglob("CMakeLists.txt")):
            code = re.sub(r"#.*", "", path.read_text())
            for arguments in re.findall(rf"\b{command}\s*\((.*?)\)", code, re.DOTALL):
                yield path.relative_to(root), re.findall(r"[\w-]+(?:::[\w-]+)?", arguments)


def links(root: Path) -> Iterator[tuple[Path, str]]:
    for file, (_, *targets) in cmake_calls(root, "target_link_libraries"):
        yield from ((file, each) for each in targets if not re.fullmatch(LINK_KEYWORD, each))


def violations(root: Path) -> list[str]:
    owners = {
        f"ranksim_{name}": file.parts[0]
        for file, (name, *_) in cmake_calls(root, "ranksim_library")
    }
    verdicts = [(file, name, judge_include(root, file, name)) for file, name in includes(root)]
    verdicts += [
        (file, name, judge_link(file.parts[0], name, owners)) for file, name in links(root)
    ]
    verdicts += [
        (file, name, "a public header may not name a type of Boost, CUDA or NCCL")
        for file, name in foreign_types(root)
    ]
    return [f"{file}: {name}: {verdict}" for file, name, verdict in verdicts if verdict]
