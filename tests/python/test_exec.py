"""The command `ranksim exec`. Scripts that do not import PyTorch keep most of these quick."""

import json
import os
import shlex
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from support import command, execute, is_alive, launch, lines_of, write

NO_GROUP = "checks: {drop: [no_group]}\n"

HANG = """
    import random
    import torch
    import torch.distributed as dist

    dist.init_process_group("nccl")
    if dist.get_rank() != 1 or random.random() < 0.5:
        dist.all_reduce(torch.rand(2))
"""


def test_it_sets_torchruns_variables_and_passes_arguments():
    script = write(
        "show.py",
        """
        import json, os, sys
        with open(os.environ["RANK"], "w") as file:
            json.dump([sys.argv[1:], dict(os.environ)], file)
        """,
    )
    scenario = write("hosts.yaml", NO_GROUP + "cluster: {ranks_per_host: 2}\nrestarts: 3\n")
    words = ["--seed", "two words", "--", "[a,b]", ""]
    done = execute(script, "--ranks", 3, "--scenario", scenario, arguments=words)
    assert done.returncode == 0 and done.stdout.startswith("passed: 3 ranks")
    arguments, variables = json.loads(Path("2").read_text())
    assert arguments == words
    expected = {"WORLD_SIZE": "3", "LOCAL_RANK": "0", "LOCAL_WORLD_SIZE": "1", "GROUP_RANK": "1"}
    expected |= {"MASTER_PORT": "29500", "TORCHELASTIC_MAX_RESTARTS": "3"}
    assert variables.items() >= expected.items()


def test_ranks_run_in_the_order_of_virtual_time():
    script = write(
        "count.py",
        """
        import os
        from time import sleep
        rank = int(os.environ["RANK"])
        for turn in range(2):
            sleep(1000 - 100 * rank)
            print(rank, end=" ")
        """,
    )
    done = execute(script, "--ranks", 3, "--scenario", write("alone.yaml", NO_GROUP))
    assert done.stdout.startswith("2 1 0 2 1 0 passed")


def test_json_is_alone_on_standard_output():
    done = execute(write("talk.py", "print('hello')"), "--ranks", 2, "--json")
    assert json.loads(done.stdout) == done.report and done.stderr.count("hello") == 2


def test_an_expectation_is_met():
    scenario = write("expect.yaml", "ranks: 2\nexpect: {finding: exception, culprits: [0, 1]}\n")
    assert execute(write("throw.py", "1 / 0"), "--scenario", scenario).returncode == 0


@pytest.mark.parametrize(
    ("text", "kind", "words", "line"),
    [
        ("x = = 1", "exception", "SyntaxError", "x = = 1"),
        ("import no_such_module", "exception", "ModuleNotFoundError", "import no_such_module"),
        ("import sys\nsys.exit('no data')", "exception", "'no data'", "sys.exit('no data')"),
        ("raise SystemExit(4)", "exception", "exited with status 4", ""),
        ("exit(3)", "exception", "sys.exit(3)", "exit(3)"),
        ("try: exit(3)\nfinally: raise SystemExit(4)", "exception", "status 4", ""),
        ("import os\nos.abort()", "rank_lost", "SIGABRT", "os.abort()"),
        ("import os, time\ntime.sleep(1)\nos.read(os.pipe()[0], 1)", "rank_lost", "1 s", "os.read"),
    ],
)
def test_how_a_script_ends(text, kind, words, line):
    done = execute(write("script.py", text + "\n"), "--ranks", 1, "--patience", "1s")
    (finding,) = done.report["findings"]
    assert done.returncode == 1 and finding["kind"] == kind and words in finding["message"]
    assert lines_of(finding, 0)[0].startswith(line)
    assert finding["sites"][0]["file"] == ("script.py" if line else "")


def test_a_recording_replays_where_its_script_has_moved_to(tmp_path):
    script = write("script.py", HANG.replace("0.5", "0"))
    files = ["--record", "run.ranksim", "--trace", "trace.json", "--html", "page.html"]
    done = execute(script, "--ranks", 3, "--seed", 9, *files)
    assert done.report["findings"][0]["culprits"] == [1] and done.report["seed"] == 9
    assert "7 | dist.all_reduce(torch.rand(2))" in done.stdout
    assert any("making" in it["name"] for it in json.load(open("trace.json"))["traceEvents"])
    assert "script.py" in Path("page.html").read_text()

    (tmp_path / "elsewhere").mkdir()
    os.rename(script, f"elsewhere/{script}")
    flags = ["--json", "--html", "again.html", "--", sys.executable, script]
    replayed = command("replay", "../run.ranksim", *flags, cwd="elsewhere")
    assert json.loads(replayed.stdout)["replay"]["same_digest"], replayed.stderr
    assert Path("elsewhere/again.html").exists()


def test_a_recording_runs_nothing_unasked_and_no_file_has_a_secret():
    words = [sys.executable, write("job.py", "open('ran', 'w'); 1 / 0"), "--login=hunter2"]
    files = {"--record": "run.ranksim", "--html": "page", "--trace": "trace", "--report": "report"}
    done = command("exec", "--ranks", 1, *sum(files.items(), ()), "--", *words)
    assert not any("hunter2" in Path(name).read_text() for name in files.values())
    os.remove("ran")
    refused = command("replay", "run.ranksim")
    assert (
        refused.returncode == 2
        and "job.py --login=HIDDEN" in refused.stderr
        and not Path("ran").exists()
    )
    assert command("replay", "run.ranksim", "--break").returncode == 2

    shown = shlex.split(done.stdout.rpartition("replay: ")[2])
    assert json.loads(command(*shown[1:3], "--json", *shown[3:]).stdout)["replay"]["same_digest"]


def test_a_search_shrinks():
    scenario = write("slow.yaml", "ranks: 3\nfaults: [{slow: {rank: 0, factor: 2}}]\n")
    script = write("throw.py", "import os; assert os.environ['RANK'] == '0'")
    report = execute(script, "--scenario", scenario, "--seeds", 1).report
    assert (report["ranks"], report["faults"]) == (2, [])


def test_the_forked_ranks_of_a_search_run_as_fresh_ones_do():
    flags = ["--ranks", 2, "--seeds", 12, "--no-shrink", "--html", "page.html"]
    done = execute(write("script.py", HANG), *flags)
    search = done.report["search"]
    assert done.returncode == 1 and 0 < search["failures"] < 12
    assert Path("page.html").exists()
    words = ["--json", "--", sys.executable, "script.py"]
    replayed = json.loads(command("replay", search["recording"], *words).stdout)
    assert replayed["replay"]["same_digest"]


def test_the_shards_of_a_search_merge_unless_the_script_has_changed():
    script = write("script.py", "import time; time.sleep(1)")
    flags = ["--ranks", 1, "--seeds", 6, "--no-guide"]
    alone = execute(script, *flags).report
    shards = [execute(script, *flags, "--shard", f"{n}/2").report["search"] for n in (1, 2)]
    assert [(shard["shard"], shard["seeds"]) for shard in shards] == [("1/2", 4), ("2/2", 2)]
    assert execute(script, *flags, "--merge", "ranksim-shards").report == alone
    write(script, "import time; time.sleep(1); pass")
    done = command("exec", *flags, "--merge", "ranksim-shards", "--", sys.executable, script)
    assert done.returncode == 2 and "no shard of this search" in done.stderr


def test_shards_merge_only_under_their_own_arguments_and_shell_script():
    script = write("job.sh", f"{sys.executable} -c pass")
    flags = ["--ranks", 1, "--seeds", 1]
    launch(["sh", script, "--out", "results"], *flags, "--shard", "1/1")

    def merge(folder):
        words = "sh", script, "--out", folder
        return command("exec", *flags, "--merge", "ranksim-shards", "--", *words)

    assert "no shard of this search" in merge("others").stderr
    Path("results").mkdir()
    assert merge("results").returncode == 0
    write(script, f"{sys.executable} -c 0")
    assert "no shard of this search" in merge("results").stderr


def test_the_ranks_of_a_shared_search_do_not_see_the_launcher():
    script = write("script.py", "import os; assert 'SLURM_PROCID' not in os.environ")
    job = {"SLURM_STEP_NUM_TASKS": "2", "SLURM_JOB_ID": os.getcwd()}

    def task(number):
        words = "exec", "--ranks", 1, "--seeds", 8, "--no-guide", "--", sys.executable, script
        return command(*words, env=job | {"SLURM_PROCID": str(number)})

    with ThreadPoolExecutor() as pool:
        first, _ = pool.map(task, (0, 1))
    assert "explored 8 seeds, 1 of them twice: none had an error" in first.stdout, first


def test_each_run_has_a_folder_that_outlasts_a_restart():
    script = write(
        "marks.py",
        """
        import os, time
        mark = os.path.join(os.environ["RANKSIM_RUN_DIR"], "mark")
        assert os.path.exists(mark) == (os.environ["TORCHELASTIC_RESTART_COUNT"] == "1")
        open(mark, "w").close()
        time.sleep(10)
        """,
    )
    scenario = write("crash.yaml", "restarts: 1\nfaults: [{crash: {rank: 0, at: 5s}}]\n")
    flags = ["--scenario", scenario, "--seeds", 3, "--schedule", "uniform"]
    done = execute(script, "--ranks", 1, *flags)
    assert done.returncode == 0 and done.report["search"]["faults_fired"] == {"crash": 3}


def test_a_shell_script_may_start_the_rank():
    write("prepare.py", "import time; time.sleep(60)")
    write("train.py", "import time; time.sleep(60); 1 / 0")
    shell = f"{sys.executable} prepare.py && {sys.executable} train.py"
    report = json.loads(command("exec", "--ranks", 2, "--json", "--", "sh", "-c", shell).stdout)
    assert report["findings"][0]["sites"][0]["file"] == "train.py"
    assert report["virtual_time_ns"] > 120e9


def test_a_command_without_python_does_not_pass():
    done = command("exec", "--ranks", 2, "--", "true")
    assert done.returncode == 1 and "without starting a Python" in done.stdout


def test_the_users_own_sitecustomize_still_runs():
    Path("site").mkdir()
    write("site/sitecustomize.py", "import builtins; builtins.greeting = 'hello'")
    done = execute(write("greet.py", "print(greeting)"), "--ranks", 1, env={"PYTHONPATH": "site"})
    assert done.stdout.startswith("hello\npassed")


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_nothing_is_left_when_ranksim_is_killed(stop, tmp_path):
    script = write(
        "stay.py",
        """
        import os, subprocess
        child = subprocess.Popen(["sleep", "600"], start_new_session=True)
        for process in (os.getpid(), os.getppid(), child.pid):
            open(f"pid-{process}", "w").close()
        child.wait()
        """,
    )
    (temporary := tmp_path / "temporary").mkdir()
    words = [os.environ["RANKSIM_COMMAND"], "exec", "--ranks", "2", "--", sys.executable, script]
    ranksim = subprocess.Popen(
        words,
        env=os.environ | {"TMPDIR": str(temporary)},
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    wait_until(lambda: len(list(tmp_path.glob("pid-*"))) == 6)
    assert os.listdir(temporary)
    ranksim.send_signal(stop)
    assert ranksim.wait() == -stop
    processes = [path.name.removeprefix("pid-") for path in tmp_path.glob("pid-*")]
    wait_until(lambda: not any(map(is_alive, processes)) and not os.listdir(temporary))


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("--ranks 2", "expected a command after --"),
        ("-- python3 ok.py", "expected --ranks"),
        ("--ranks 2 python3 ok.py", "or -- and a command"),
        ("--ranks 5000 -- python3 ok.py", "at most 4096 ranks"),
        ("--ranks 2 -- no-such-program", "no such program"),
        ("--ranks 2 -- ok.py", "put python before it"),
        ("--ranks 2 -- python3 -u absent.py", "absent.py: there is no such script"),
        ("--ranks 2 -- srun ok.py", "takes that launcher's place"),
        ("--ranks 2 -- python3 -uI ok.py", "without -I"),
        ("--ranks 2 --patience soon -- python3 ok.py", "--patience"),
        ("--ranks 2 --jobs 2 -- python3 ok.py", "--seeds"),
        ("--ranks 2 --report ok.py -- python3 ok.py", "would be written over"),
        ("--ranks 2 --report no/folder.json -- python3 ok.py", "no/folder.json"),
        ("--scenario steps.yaml -- python3 ok.py", "steps.yaml:2: expected no 'steps'"),
    ],
)
def test_bad_input_is_named_before_anything_runs(words, cause):
    write("ok.py", "open('ran', 'w')")
    write("steps.yaml", "ranks: 2\nsteps: [barrier]\n")
    done = command("exec", *words.split())
    assert done.returncode == 2 and cause in done.stderr and not Path("ran").exists()
