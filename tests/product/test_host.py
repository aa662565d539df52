"""fairpsl leaves the program that calls it alone, and fits the machine that it runs on."""

import ast
import dataclasses
import math
import os
import shutil
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from pathlib import Path

import cvxpy as cp
import pandas as pd
import pytest
from helpers import ROOT, in_a_process

import fairpsl_cli
from fairpsl_cli.cli import starting
from fairpsl_cli.core import cache, threads
from fairpsl_cli.core.database import Database
from fairpsl_cli.core.quota import cpu_quota
from fairpsl_cli.kernels import loading, processor
from fairpsl_cli.solvers.external import cvxpy_backend

PEOPLE = pd.DataFrame({"id": [1, 2, 3, 4], "score": [0.2, 0.4, 0.6, 0.8], "sex": list("ffmm")})
DATA = {
    "observations": {"Score": PEOPLE[["id", "score"]], "Sex": PEOPLE[["id", "sex"]]},
    "targets": {"Hire": PEOPLE[["id"]]},
}
SPEC = {"decision": "Hire(V)", "groups": "Sex(V, S)", "measures": {"rd": 0.01}}
SQUARED = fairpsl_cli.Rules("1: Hire(V) = Score(V) ^2")


def own_solve(thread_count):
    x = cp.Variable()
    return cp.Problem(cp.Minimize(x), [x >= 1]).solve(solver="HIGHS", threads=thread_count)


@pytest.mark.parametrize("ours_first", [False, True])
def test_the_host_may_use_highs_with_its_own_thread_count(ours_first):
    def decide():
        assert fairpsl_cli.infer(SQUARED, DATA, spec=SPEC, decide=True).verdict == "passed"
        # Closing the gap of 0.4 to 0.01 moves the scores by 0.39 for each of two people.
        linear = fairpsl_cli.infer(fairpsl_cli.Rules("1: Hire(V) = Score(V)"), DATA, spec=SPEC, solver="highs")
        assert linear.objective == pytest.approx(0.78, abs=1e-5)

    def host():
        if ours_first:
            decide()
        assert own_solve(2) == 1
        decide()
        # HiGHS refuses another count for as long as the host's scheduler lives.
        with pytest.raises(cp.SolverError):
            own_solve(3)
        assert own_solve(2) == 1

    # The scheduler belongs to a thread, so a new one starts as a new program would.
    with ThreadPoolExecutor(1) as fresh:
        fresh.submit(host).result()


def test_calls_in_threads_leave_the_warning_filters_alone():
    def solve(_=None):
        fairpsl_cli.infer(SQUARED, DATA, spec=SPEC).frame("Hire")

    solve()
    before = list(warnings.filters)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(solve, range(12)))
    assert warnings.filters == before


def test_the_warning_filters_are_swapped_only_by_pandas_in_its_turn(monkeypatch):
    """Whether two threads meet is chance, so this looks at each swap itself."""
    swaps = []
    enter = warnings.catch_warnings.__enter__

    def watched(self):
        swaps.append((sys._getframe(1).f_globals["__name__"], threads.PANDAS_TURN._is_owned()))
        return enter(self)

    def solve():
        fairpsl_cli.infer(SQUARED, DATA, spec=SPEC, decide=True).frame("members")

    solve()
    monkeypatch.setattr(warnings.catch_warnings, "__enter__", watched)
    solve()
    assert [name for name, in_turn in swaps if not (in_turn and name.startswith("pandas."))] == []


@pytest.mark.parametrize("solver", ["clarabel", "highs", "osqp", "scs"])
def test_no_solver_warns_the_host(recwarn, solver):
    fairpsl_cli.infer(SQUARED, DATA, spec=SPEC, solver=solver)
    with pytest.raises(fairpsl_cli.InfeasibleError):
        rules = "1: !Hire(V)\nHire(+V) >= 3 .\nHire(+V) <= 2 ."
        fairpsl_cli.infer(fairpsl_cli.Rules(rules), DATA, solver=solver)
    assert [str(each.message) for each in recwarn] == []


def test_an_inaccurate_solve_does_not_warn_the_host(recwarn, monkeypatch):
    monkeypatch.setitem(cvxpy_backend._SETTINGS, "SCS", {"max_iters": 2})
    with pytest.raises(fairpsl_cli.LimitError, match="could not prove an optimum"):
        fairpsl_cli.infer(SQUARED, DATA, spec=SPEC, solver="scs")
    assert [str(each.message) for each in recwarn] == []


def test_kernels_compile_whatever_numbas_settings_and_again_when_a_limit_changes(case, tmp_path):
    case("kernel-cache-key")
    copy = tmp_path / "site/fairpsl_cli"
    shutil.copytree(Path(fairpsl_cli.__file__).parent, copy, ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copytree(ROOT / "grammar", copy / "grammar", dirs_exist_ok=True)
    # The kernels that are compiled already save the copy its first compilation.
    (copy / "core/__pycache__").mkdir()
    for kernels in Path(cache.__file__).parent.glob("__pycache__/*.kernels"):
        shutil.copy(kernels, copy / "core/__pycache__")
    (tmp_path / ".numba_config.yaml").write_text("disable_jit: 1\n")
    environment = {"PYTHONPATH": str(copy.parent), "XDG_CACHE_HOME": str(copy.parent), "NUMBA_DISABLE_JIT": "1"}

    def compiles():
        outcome = in_a_process("infer", "model.psl", "--data", ".", folder=tmp_path, environment=environment)
        # Each is half the score of the other person.
        assert outcome.atoms("Hire") == {("p1",): 0.2, ("p2",): 0.45}
        return "compiling" in outcome.err

    if compiles():
        assert not compiles()
    limits = copy / "core/limits.py"
    limits.write_text(limits.read_text().replace("ARITY = 64", "ARITY = 128"))
    assert compiles()


def test_kept_methods_of_a_dataclass_are_used_again_and_never_stand_for_changed_ones(monkeypatch, tmp_path):
    monkeypatch.setattr(cache, "_places", lambda name, key: [tmp_path / name])
    compiled = []

    def counted(source, *arguments):
        compiled.append(source)
        return compile(source, *arguments)

    monkeypatch.setattr(starting, "compile", counted, raising=False)

    def start(*fields):
        compiled.clear()
        with starting._compiled_methods_kept():
            return dataclasses.make_dataclass("Window", fields)

    assert vars(start("low", ("high", float, 1.0))(0.5)) == {"low": 0.5, "high": 1.0}
    assert compiled
    # A default is not a part of the source, so the same code must serve the new one.
    assert vars(start("low", ("high", float, 2.0))(0.5)) == {"low": 0.5, "high": 2.0}
    assert not compiled
    assert vars(start("high", "low")(0.5, 0.1)) == {"high": 0.5, "low": 0.1}
    assert compiled
    assert "exec" not in vars(dataclasses)


def test_the_kernels_key_covers_every_module_that_they_import():
    for source in loading.SOURCES:
        if source.name == "loading.py":
            continue
        for node in ast.walk(ast.parse(source.read_text("utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("fairpsl_cli"):
                parent = find_spec(node.module)
                for alias in node.names:
                    child = parent.submodule_search_locations and find_spec(f"{node.module}.{alias.name}")
                    assert Path((child or parent).origin) in loading.SOURCES


@pytest.mark.parametrize("changed", ["numba", "llvmlite", "numpy", "processor", "python"])
def test_the_kernels_key_covers_the_compilers_and_the_processor(monkeypatch, changed):
    before = loading.cache_key()
    version = loading.version
    monkeypatch.setattr(loading, "version", lambda name: "0.0" if name == changed else version(name))
    if changed == "processor":
        monkeypatch.setattr(processor.llvm, "get_host_cpu_name", lambda: "another")
    if changed == "python":
        monkeypatch.setattr(sys, "version", "3.99")
    assert loading.cache_key() != before


def version_1(quota, folder):
    return {f"{folder}/cpu.cfs_quota_us": f"{quota}\n", f"{folder}/cpu.cfs_period_us": "100000\n"}


@pytest.mark.parametrize(
    ("groups", "top", "limits", "cores"),
    [
        ("0::/", "/", {"two/cpu.max": "150000 100000\n"}, 1.5),
        ("0::/", "/", {"two/cpu.max": "max 100000\n"}, math.inf),
        ("0::/pod/job", "/", {"two/pod/cpu.max": "100000 50000", "two/pod/job/cpu.max": "max 100000"}, 2),
        ("0::/pod/job", "/", {"two/pod/cpu.max": "400000 100000", "two/pod/job/cpu.max": "50000 100000"}, 0.5),
        ("0::/pod/job", "/", {"two/other/cpu.max": "100000 100000"}, math.inf),
        ("3:cpu,cpuacct:/box\n2:cpuset:/\n0::/", "/", version_1(300000, "one/box"), 3),
        ("3:cpu,cpuacct:/docker/box", "/docker/box", version_1(200000, "one"), 2),
        ("3:cpu,cpuacct:/", "/docker/box", version_1(200000, "one"), 2),
        ("3:cpu,cpuacct:/", "/", version_1(-1, "one"), math.inf),
        ("0::/", "/", {"two/cpu.max": "nonsense"}, math.inf),
        ("nonsense", "/", {}, math.inf),
    ],
)
def test_a_containers_quota_is_read(files, tmp_path, groups, top, limits, cores):
    mounts = [
        "22 1 8:1 / / rw - ext4 /dev/sda1 rw",
        f"31 22 0:27 {top} {tmp_path}/one rw shared:9 - cgroup cgroup rw,cpu,cpuacct",
        f"32 22 0:28 {top} {tmp_path}/two rw - cgroup2 cgroup2 rw",
    ]
    files({"process/cgroup": groups, "process/mountinfo": "\n".join(mounts), **limits})
    assert cpu_quota(tmp_path / "process") == cores


def test_there_is_no_quota_without_control_groups(tmp_path):
    assert cpu_quota(tmp_path) == math.inf


@pytest.mark.parametrize(("quota", "wanted", "count"), [(0.5, "", 1), (2.5, "", 3), (math.inf, "", 6), (1, "4", 4)])
def test_our_threads_and_duckdbs_keep_to_the_quota(monkeypatch, quota, wanted, count):
    monkeypatch.setattr(os, "sched_getaffinity", lambda process: set(range(6)), raising=False)
    monkeypatch.setattr(threads, "_quota", lambda: quota)
    monkeypatch.setenv("NUMBA_NUM_THREADS", wanted)
    assert threads.thread_count() == count
    with Database() as database:
        assert database.rows("SELECT current_setting('threads')") == [(count,)]


def test_the_command_runs_blas_in_one_thread(case, tmp_path):
    case("kernel-cache-key")
    counts = "{pool['num_threads'] for pool in threadpoolctl.threadpool_info()}"
    program = f"import atexit, threadpoolctl\natexit.register(lambda: print({counts}))\n"
    program += "from fairpsl_cli.cli.main import main\nmain()"
    environment = {name: value for name, value in os.environ.items() if not name.endswith("_NUM_THREADS")}
    command = [sys.executable, "-c", program, "check", "model.psl", "--data", "."]
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, check=True)
    assert done.stdout.splitlines()[-1] == "{1}"
