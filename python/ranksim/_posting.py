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


def tally_of_workers() -> Path:
    """It exists once a script is known to have workers, and has a byte for each that has ended."""
    return Path(current["meeting_place"], "workers")
