"""`ranksim exec` puts this first on PYTHONPATH, so that each Python it starts becomes a rank."""

import importlib.machinery
import importlib.util
import os
import sys


def _run_the_hidden_one() -> None:
    # One exec may be inside another, so there may be several of these.
    own_name = os.path.basename(os.path.dirname(__file__))
    elsewhere = [folder for folder in sys.path if os.path.basename(folder) != own_name]
    spec = importlib.machinery.PathFinder.find_spec("sitecustomize", elsewhere)
    if spec is not None and spec.loader is not None:
        spec.loader.exec_module(importlib.util.module_from_spec(spec))


try:
    _run_the_hidden_one()
finally:
    from ranksim import _startup

    _startup.begin()
