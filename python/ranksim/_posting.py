"""What the command tells the processes that it starts, and they pass on to their children."""

import json
import os
from pathlib import Path
from typing import Any

Posting = dict[str, Any]

VARIABLE = "RANKSIM_POSTING"

#: Empty outside a run. A script may clear its environment, so it is read once.
current: Posting = {}


def read() -> Posting:
    current.clear()
    current.update(json.loads(os.environ.get(VARIABLE, "{}")))
    return current


def mark(name: str) -> Path:
    """A file by which the processes of one copy of the command tell each other, and ranksim:

    - workers: that it has workers. It has a byte for each that has ended.
    - spawned: that it has called PyTorch's `spawn`.
    - resigned: that it is not the first copy, whose workers alone are the job's.
    """
    return Path(current["meeting_place"], f"{name}-{current['rank']}")
