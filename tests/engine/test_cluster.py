"""Runs on real worker processes, over the loopback, against runs on one machine."""

import itertools
import os
import signal
import socket
import sys
import threading
import time
from contextlib import contextmanager

import dask
import numpy as np
import pytest
from distributed import Client, LocalCluster
from distributed.utils import get_mp_context
from helpers import HIRING, INFER, finish, in_a_process, read_atoms, read_json, start_process, tsv
from test_lazy import random_project
from test_one_answer import ring_given_up as ring_given_up
from test_strengths import (
    RULES,
    assert_like_constant_weights,
    assert_the_lone_person_follows,
    faintly_tied,
    twin_projects,
)

import fairpsl_cli
from fairpsl_cli.core.journal import Journal
from fairpsl_cli.solvers import solving
from fairpsl_cli.solvers.native.exchange import Exchange
from fairpsl_cli.solvers.native.halpern import Halpern
from fairpsl_cli.solvers.native.native_backend import NativeSearch
from fairpsl_cli.solvers.problem.form import RowsLost
from fairpsl_cli.workers import pool as workers
from fairpsl_cli.workers.calls import to_holder
from fairpsl_cli.workers.holder import Holder
from fairpsl_cli.workers.remote_rows import RemoteRows


@pytest.fixture(scope="module", autouse=True)
def cheap_workers():
    """Has the workers forked from one process that has done the imports, which take seconds."""
    settings = {
        "distributed.worker.multiprocessing-method": "forkserver",
        # Dask's own bookkeeping would keep the processes busy while they wait.
        "distributed.worker.profile.enabled": False,
        "distributed.scheduler.work-stealing": False,
        "distributed.admin.tick.interval": "1s",
        "distributed.admin.system-monitor.interval": "5s",
    }
    with dask.config.set(settings):
        # Each worker also runs the imports of the main program, which is pytest.
        get_mp_context().set_forkserver_preload(["distributed", "pytest", Holder.__module__])
        yield


@contextmanager
def running(count, **options):
    settings = {"host": "127.0.0.1", "scheduler_port": 0, "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
    with (
        LocalCluster(n_workers=count, threads_per_worker=1, **settings, **options) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture(scope="module")
def pair():
    with running(2) as client:
        yield client


def villages(size=3000, rule="Tie(A, B) & Grant(A) -> Grant(B) ^2"):
    """Thirty villages, with few ties between them, and ids that say nothing of who lives where."""
    rng = np.random.default_rng(0)
    people = np.char.add("p", rng.permutation(size).astype(str))
    village_size = size // 30
    first = rng.integers(size, size=4 * size)
    second = first // village_size * village_size + rng.integers(village_size, size=len(first))
    second[:30] = rng.integers(size, size=30)
    return {
        "model.psl": f"1: Grant(V) = Score(V) ^2\n2: {rule}\n",
        "fairness.yaml": "decision: Grant(V)\nprotected: Female(V)\nmeasures: {rd: 0.01}\n",
        "data/Tie_obs.tsv": tsv(people[np.unique([first, second], axis=1).T].tolist()),
        "data/Score_obs.tsv": tsv(zip(people, (rng.random(size) * np.tile([0.6, 1], size // 2)).round(4), strict=True)),
        "data/Female_obs.tsv": tsv(people[::2]),
        "data/Grant_targets.tsv": tsv(people),
    }


def assert_like_local(scheduler, **options):
    local = fairpsl_cli.infer("model.psl", "data", **options)
    found = fairpsl_cli.infer("model.psl", "data", scheduler=scheduler, out="out", **options)
    record = read_json("out/run.json")
    assert record["canonical"] and record["gap"] <= 1e-5
    assert found.objective == pytest.approx(local.objective, rel=1e-5, abs=1e-5)
    assert found.values("Grant") == pytest.approx(local.values("Grant"), abs=1e-3)
    ours = found.frame("rules", "pandas")
    theirs = local.frame("rules", "pandas")
    assert list(ours.groundings) == list(theirs.groundings)
    assert list(ours.cost) == pytest.approx(list(theirs.cost), rel=1e-3, abs=1e-3)
    return found, local


def actors(client):
    return sum(client.run(lambda dask_worker: len(dask_worker.state.actors)).values())


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


@pytest.mark.parametrize("power", ["", " ^2"])
def test_workers_scale_their_rows_by_the_strengths(fairpsl, files, pair, power):
    address = pair.scheduler.address
    files(faintly_tied(1e-8, power))
    assert_the_lone_person_follows(fairpsl_cli.infer("model.psl", "data", scheduler=address).values("Grant"))
    files(twin_projects(0, RULES, power))
    assert_like_constant_weights(fairpsl_cli.infer("model.psl", "data", spec="fairness.yaml", scheduler=address))


def test_a_worker_gets_the_same_rows_of_two_predicates_that_list_the_same_atoms(fairpsl, files, pair):
    project = villages(300, "Tie(A, B) & Trusts(A, B) & Grant(A) -> Grant(B) ^2")
    ties = project["data/Tie_obs.tsv"].splitlines()
    trusts = np.random.default_rng(0).uniform(0.5, 1, len(ties)).round(3)
    files(project | {"data/Trusts_obs.tsv": tsv(zip(ties, trusts, strict=True))})
    assert_like_local(pair.scheduler.address)


@pytest.mark.parametrize("count", [1, 3])
def test_any_number_of_workers_gives_the_local_answer(fairpsl, files, count):
    with running(count) as client:
        for project in (random_project(count), villages()):
            files(project)
            assert_like_local(client.scheduler.address)


@pytest.mark.parametrize("seed", [4, 5])
def test_linear_and_hard_rules(fairpsl, files, pair, seed):
    files(random_project(seed))
    assert_like_local(pair)


def test_small_parts_keep_their_tie_break_when_a_large_one_loses_it(fairpsl, files, pair, ring_given_up, monkeypatch):
    monkeypatch.setattr(solving, "LARGE_ROWS", 1000)
    files(ring_given_up)
    canonical = fairpsl(*INFER, "--canonical").atoms("Hire")
    there = fairpsl(*INFER, "--scheduler", pair.scheduler.address, "--out", "out").succeeded()
    assert "other optima may differ in up to 4,000 values" in there.err
    of_loners = {atom: value for atom, value in read_atoms("out/atoms/Hire.tsv").items() if "p" in atom[0]}
    assert of_loners == pytest.approx({atom: canonical[atom] for atom in of_loners}, abs=1e-5)


def test_a_rule_with_no_variable_counts_once(fairpsl, files, pair):
    rules = "1: Waived('x') | Grant('a') | Grant('b')\n4: !Grant(V) ^2"
    files({"model.psl": rules, "data/Waived_obs.tsv": "y\n", "data/Grant_targets.tsv": "a\nb\n"})
    assert fairpsl_cli.infer("model.psl", "data", scheduler=pair).values("Grant") == {("a",): 0.125, ("b",): 0.125}


class Unreadable:
    def __reduce__(self):
        return int, ("as if from another NumPy",)


def test_a_message_that_a_worker_cannot_read(pair):
    with (
        workers.connected(pair, Journal(60)) as held,
        pytest.raises(fairpsl_cli.LimitError, match="not take a message"),
    ):
        held.ask_all(to_holder(Holder.greet, Unreadable()))


def test_decisions_a_baseline_and_a_sweep(fairpsl, files, pair):
    files(villages(600))
    found, local = assert_like_local(pair, baseline=True, decide=True, budget="20%")
    assert found.baseline("Grant") == pytest.approx(local.baseline("Grant"), abs=1e-3)
    assert found.decisions("Grant") == local.decisions("Grant")
    sweep = ("sweep", "model.psl", "--data", "data", "--measures", "rd", "--deltas", "0.01,0.05")
    there = fairpsl(*sweep, "--scheduler", pair.scheduler.address).rows
    here = fairpsl(*sweep).rows
    assert [float(row["objective"]) for row in there] == pytest.approx([float(row["objective"]) for row in here], 1e-5)


def test_few_variables_travel_and_reruns_agree(fairpsl, files, pair, monkeypatch):
    files(villages())
    shared = []
    run = Exchange.run

    def noted(exchange, *arguments):
        shared.append(exchange._shared)
        run(exchange, *arguments)

    monkeypatch.setattr(Exchange, "run", noted)
    first = fairpsl(*INFER, "--scheduler", pair.scheduler.address).succeeded().out
    second = fairpsl(*INFER, "--scheduler", pair.scheduler.address).succeeded().out
    assert first == second
    assert 0 < len(np.unique(np.concatenate(shared[-1]))) < 0.25 * 3000
    eventually(lambda: actors(pair) == 0)


def test_a_mistake_found_by_a_worker_is_the_local_one(fairpsl, files, pair):
    project = villages(600)
    files(project | {"data/Grant_targets.tsv": project["data/Grant_targets.tsv"].replace("p77\n", "")})
    there = fairpsl(*INFER, "--scheduler", pair.scheduler.address)
    there.failed(2, "Grant('p77') is neither a target nor observed")
    assert sorted(there.err.splitlines()) == sorted(fairpsl(*INFER).err.splitlines())


def kill_a_worker_in_round(number, monkeypatch, client):
    """Has the worker that holds the first share killed, after that round of steps has begun and before its first."""
    rounds = itertools.count(1)
    enter = RemoteRows.enter

    def enter_and_kill(self, starts):
        forces = enter(self, starts)
        if next(rounds) == number:
            address = self._workers._seats[0].address
            os.kill(client.run(os.getpid, workers=[address])[address], signal.SIGKILL)
        return forces

    monkeypatch.setattr(RemoteRows, "enter", enter_and_kill)


def test_a_lost_worker(fairpsl, files, monkeypatch):
    files(villages())
    with running(2) as client:
        kill_a_worker_in_round(8, monkeypatch, client)
        assert_like_local(client)
        assert [each for each in read_json("out/run.json")["warnings"] if "was lost, so its share is grounded" in each]


def test_a_worker_that_is_lost_once_the_multipliers_have_settled(fairpsl, files, monkeypatch):
    """The balance is then tiny, and lost multipliers would take millions of steps to grow back under it."""
    files(villages(600, rule="Tie(A, B) & Grant(A) -> Grant(B)"))
    search = NativeSearch._search

    def with_a_tiny_balance_when_lost(self, work):
        try:
            return search(self, work)
        except RowsLost:
            self._method.balance = 1e-7
            raise

    balances = []
    start = Halpern.__init__

    def noted(method, form, point, balance, *others, **options):
        balances.append(balance)
        start(method, form, point, balance, *others, **options)

    monkeypatch.setattr(NativeSearch, "_search", with_a_tiny_balance_when_lost)
    monkeypatch.setattr(Halpern, "__init__", noted)
    with running(2) as client:
        kill_a_worker_in_round(8, monkeypatch, client)
        said = fairpsl(*INFER, "--scheduler", client.scheduler.address).succeeded().err
    assert "was lost" in said and min(balances) > 1e-5


def test_a_worker_that_the_nanny_stops_for_its_memory(fairpsl, files):
    """Six million rows cannot fit in this worker, nor in any that takes its place."""
    files(HIRING)
    fairpsl(*INFER, "--out", "out").succeeded()
    earlier = read_json("out/run.json")
    people = tsv(f"p{index}" for index in range(2500))
    rules = "1: Hire(A) & Known(B) -> Hire(B)\n1: !Hire(A)"
    files({"model.psl": rules, "data/Known_obs.tsv": people, "data/Hire_targets.tsv": people})
    with running(1, memory_limit="300MiB") as client:
        fairpsl(*INFER, "--scheduler", client.scheduler.address, "--out", "out").failed(4, "memory", "add workers")
    assert read_json("out/run.json") == earlier


def test_a_schedulers_idle_timeout_does_not_end_a_solve(fairpsl, files, monkeypatch):
    run = Exchange.run
    pauses = [5]

    def slow_at_first(*arguments):
        time.sleep(pauses.pop() if pauses else 0)
        run(*arguments)

    monkeypatch.setattr(Exchange, "run", slow_at_first)
    files(villages(600))
    with running(1, scheduler_kwargs={"idle_timeout": "1h"}) as client:
        scheduler = client.cluster.scheduler
        scheduler.idle_timeout = 2
        scheduler.periodic_callbacks["idle-timeout"].callback_time = 250
        for restart in ("stop", "start"):
            scheduler.loop.add_callback(getattr(scheduler.periodic_callbacks["idle-timeout"], restart))
        fairpsl(*INFER, "--scheduler", client.scheduler.address).succeeded()
    assert not pauses


def test_no_scheduler_no_workers_and_another_version(fairpsl, files, pair, monkeypatch):
    files(HIRING)
    with socket.socket() as unanswered, monkeypatch.context() as patch:
        patch.setattr(workers, "_CONNECTING_SECONDS", 0.3)
        unanswered.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unanswered.getsockname()[1]}"
        fairpsl(*INFER, "--scheduler", address).failed(2, f"cannot reach a Dask scheduler at {address}")
    with running(0) as client, monkeypatch.context() as patch:
        patch.setattr(workers, "_WAITING_FOR_A_WORKER_SECONDS", 0.3)
        fairpsl(*INFER, "--scheduler", client.scheduler.address).failed(2, "has no workers", "dask worker tcp://")
    monkeypatch.setattr(workers, "__version__", "9.9")
    message = f"has fairpsl {fairpsl_cli.__version__}, and this is 9.9"
    fairpsl(*INFER, "--scheduler", pair.scheduler.address).failed(2, message)
    fairpsl(*INFER, "--scheduler", pair.scheduler.address, "--solver", "highs").failed(2, "only the native solver")


def test_a_worker_that_hangs_is_named(fairpsl, files, pair, monkeypatch):
    files(villages(300))
    address, process = min(pair.run(os.getpid).items())
    advance = Halpern.advance
    waking = threading.Timer(2, os.kill, (process, signal.SIGCONT))

    def with_a_hang(*arguments):
        monkeypatch.setattr(Halpern, "advance", advance)
        monkeypatch.setattr(workers, "_SECONDS_BEFORE_A_NOTE", 0.5)
        os.kill(process, signal.SIGSTOP)
        waking.start()
        return advance(*arguments)

    monkeypatch.setattr(Halpern, "advance", with_a_hang)
    said = fairpsl(*INFER, "--scheduler", pair.scheduler.address).succeeded().err
    assert f"still waiting for the worker at {address}" in said


def test_ctrl_c_and_the_time_limit_free_the_workers(fairpsl, files, pair):
    # Spreading a value along a chain takes first-order steps a very long time.
    people = [f"p{index}" for index in range(30_000)]
    folder = files(
        {
            "model.psl": "1: Tie(A, B) & Level(A) -> Level(B) ^2\n1: Tie(A, B) & Level(B) -> Level(A) ^2\n",
            "data/Tie_obs.tsv": tsv(zip(people, people[1:], strict=False)),
            "data/Level_obs.tsv": tsv([(people[0], 0), (people[-1], 1)]),
            "data/Level_targets.tsv": tsv(people[1:-1]),
        }
    )
    fairpsl(*INFER, "--scheduler", pair.scheduler.address, "--time-limit", 3).failed(4, "time limit")
    eventually(lambda: actors(pair) == 0)
    process = start_process(*INFER, "--scheduler", pair.scheduler.address, folder=folder)
    eventually(lambda: actors(pair) == 2)
    process.send_signal(signal.SIGINT)
    assert finish(process).code == 130
    eventually(lambda: actors(pair) == 0)


def test_one_machine_needs_nothing_of_dask(fairpsl, files, monkeypatch):
    without = "import sys; sys.modules['dask'] = sys.modules['distributed'] = None"
    in_a_process(*INFER, folder=files(HIRING), prelude=without).succeeded()
    monkeypatch.setitem(sys.modules, "distributed", None)
    fairpsl(*INFER, "--scheduler", "tcp://127.0.0.1:1").failed(2, "pip install '.[cluster]'")
