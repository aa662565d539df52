import os
import shutil

import pytest
from helpers import ROOT, Outcome, write_files
from hypothesis import HealthCheck, settings

from fairpsl_cli.cli.main import run

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True, scope="session")
def without_the_developers_database_settings():
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("PG")]:
            patch.delenv(name)
        yield


@pytest.fixture
def fairpsl(capsys, tmp_path, monkeypatch):
    """Runs the command line in this process, inside an empty folder."""
    monkeypatch.chdir(tmp_path)

    def call(*arguments):
        code = run([str(argument) for argument in arguments])
        return Outcome(code, *capsys.readouterr())

    return call


@pytest.fixture
def files(tmp_path):
    return lambda contents: write_files(tmp_path, contents)


@pytest.fixture
def case(tmp_path):
    """Copies one of the small projects on which an earlier release was wrong."""
    return lambda name: shutil.copytree(ROOT / "tests/faults" / name, tmp_path, dirs_exist_ok=True)
