"""What ProcessGroupNCCL and ProcessGroupGloo each take."""

import enum
from collections.abc import Mapping
from dataclasses import dataclass


class Layout(enum.Enum):
    """What a call asks of a tensor's strides."""

    # Channels last will do, and is sent as it lies in memory.
    CONTIGUOUS = enum.auto()
    # Likewise, but it pairs with a list, and so goes in the order of its indices.
    ORDERED = enum.auto()
    # Any order of dimensions, without gaps.
    DENSE = enum.auto()
    # Its indices are in the order of its memory.
    ROW_MAJOR = enum.auto()
    # It is copied if need be.
    ANY = enum.auto()


@dataclass(frozen=True)
class Rules:
    name: str
    reductions: frozenset[str]
    #: By PyTorch's names. It can move the `opaque` ones, as bytes, but not reduce them.
    dtypes: frozenset[str]
    opaque: frozenset[str]
    #: Where it asks for another layout than NCCL does.
    layouts: Mapping[Layout, Layout]


_COMMON_REDUCTIONS = frozenset({"sum", "product", "min", "max", "avg"})
_COMMON_DTYPES = frozenset(
    {"bool", "int8", "uint8", "int32", "int64", "float16", "bfloat16", "float32", "float64"}
)

NCCL = Rules(
    name="NCCL",
    reductions=_COMMON_REDUCTIONS | {"premul_sum"},
    dtypes=_COMMON_DTYPES | {"float8_e4m3fn", "float8_e5m2"},
    opaque=frozenset({"float8_e4m3fnuz", "float8_e5m2fnuz", "float8_e8m0fnu", "float4_e2m1fn_x2"}),
    layouts={},
)

GLOO = Rules(
    name="Gloo",
    reductions=_COMMON_REDUCTIONS | {"band", "bor", "bxor"},
    dtypes=_COMMON_DTYPES,
    opaque=frozenset(),
    # It would take a tensor with gaps for an all_reduce too, and reduce the wrong elements.
    layouts={Layout.CONTIGUOUS: Layout.DENSE, Layout.ORDERED: Layout.ANY},
)
