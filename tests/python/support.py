import json
import linecache
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import ranksim

HERE = Path(__file__).parent


def command(*arguments, **options):
    words = [os.environ["RANKSIM_COMMAND"], *map(str, arguments)]
    # As for a user who has not installed the package.
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    environment |= options.pop("env", {})
    return subprocess.run(words, capture_output=True, text=True, env=environment, **options)


def execute(script, *flags, arguments=(), **options):
    return launch([sys.executable, script, *arguments], *flags, **options)


def launch(words, *flags, **options):
    """`ranksim exec` on a command: its process, with the JSON report as `report`."""
    Path("report.json").unlink(missing_ok=True)
    done = command("exec", "--report", "report.json", *flags, "--", *words, **options)
    assert done.returncode in (0, 1), done.stderr
    print(done.stdout, done.stderr)
    done.report = json.loads(Path("report.json").read_text())
    return done


def write(name, text):
    Path(name).write_text(textwrap.dedent(text).lstrip("\n"))
    return name


def line_at(site):
    site = site if isinstance(site, dict) else vars(site)
    linecache.checkcache()
    return linecache.getline(os.path.abspath(site["file"]), site["line"]).strip()


def lines_of(finding, rank):
    sites = finding["sites"] if isinstance(finding, dict) else map(vars, finding.sites)
    return [line_at(site) for site in sites if site["rank"] == rank]


def first_finding(function, ranks, kind, culprits, **options):
    report = ranksim.run(function, ranks, **options)
    assert [(it.kind, it.culprits) for it in report.findings[:1]] == [(kind, culprits)], report
    return report.findings[0]


def clean_run(function, ranks, **options):
    report = ranksim.run(function, ranks, **options)
    assert report.findings == [], report
    return report


def is_alive(process):
    try:
        return Path(f"/proc/{process}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False
