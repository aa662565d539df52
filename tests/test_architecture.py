import ast
import subprocess
import sys
from graphlib import TopologicalSorter

import pytest
from helpers import HIRING, INFER, ROOT, in_a_process

import fairpsl_cli

PACKAGE = ROOT / "fairpsl_cli"
# Each may import only those before it.
LAYERS = [
    "errors",
    "limits",
    "arrays",
    "options",
    "journal",
    "files",
    "documents",
    "run_record",
    "program",
    "language",
    "evidence",
    "grounding",
    "fairness",
    "solvers",
    "verification",
    "decisions",
    "project",
    "infeasibility",
    "pipeline",
    "output",
    "generate",
    "report",
    "analysis",
    "discovery",
    "api",
    "cli",
    "__main__",
]
HOMES = {
    "click": {"cli"},
    "rich": {"cli"},
    "lark": {"language"},
    "yaml": {"documents"},
    "json5": {"documents"},
    "duckdb": {"evidence.database"},
    "cvxpy": {"solvers.cvxpy_backend"},
    "numba": {"solvers.kernel"},
    "llvmlite": {"solvers.kernel"},
    "matplotlib": {"report"},
    "jinja2": {"report"},
}


def imports(path):
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (node.module, *(f"{node.module}.{alias.name}" for alias in node.names))


MODULES = {
    ".".join(path.relative_to(PACKAGE).with_suffix("").parts): set(imports(path))
    for path in PACKAGE.rglob("*.py")
    if path != PACKAGE / "__init__.py"
}


def test_imports_run_one_way():
    graph = {
        module: {name.removeprefix("fairpsl_cli.") for name in names if name.startswith("fairpsl_cli.")}
        & MODULES.keys()
        for module, names in MODULES.items()
    }
    for module, used in graph.items():
        assert [name for name in used if LAYERS.index(name.split(".")[0]) > LAYERS.index(module.split(".")[0])] == [], (
            module
        )
    assert len(list(TopologicalSorter(graph).static_order())) == len(graph)


@pytest.mark.parametrize("library", HOMES)
def test_each_library_has_one_home(library):
    users = [module for module, names in MODULES.items() if any(name.split(".")[0] == library for name in names)]
    assert users and all(module.startswith(tuple(HOMES[library])) for module in users)


def test_help_imports_no_numeric_library():
    command = [sys.executable, "-X", "importtime", "-m", "fairpsl_cli", "infer", "--help"]
    loaded = {
        line.split("|")[-1].strip()
        for line in subprocess.run(command, capture_output=True, text=True, check=True).stderr.splitlines()
    }
    assert "click" in loaded and not loaded & {"numpy", "scipy", "duckdb", "numba", "cvxpy", "matplotlib"}


def test_the_public_names():
    assert {getattr(fairpsl_cli, name).__name__ for name in fairpsl_cli.__all__} == {
        *(
            "infer",
            "Result",
            "Measurement",
            "FairPSLError",
            "InputError",
            "InfeasibleError",
            "LimitError",
            "OutputError",
        )
    }


def test_version_and_completion(fairpsl, tmp_path):
    assert fairpsl("--version").succeeded().out == f"fairpsl {fairpsl_cli.__version__}\n"
    environment = {"_FAIRPSL_COMPLETE": "bash_complete", "COMP_WORDS": "fairpsl infer --fa", "COMP_CWORD": "2"}
    assert in_a_process(folder=tmp_path, environment=environment).out == "plain,--fairness\n"


@pytest.mark.parametrize("no_color", ["", "1"])
def test_a_terminal_gets_progress_and_colour_unless_no_color(files, no_color):
    folder = files(HIRING | {"data/Female_obs.tsv": "p1\np1\n"})
    terminal = "import sys; sys.stderr.isatty = lambda: True"
    shown = (
        in_a_process(*INFER, folder=folder, prelude=terminal, environment={"NO_COLOR": no_color, "TERM": "xterm"})
        .succeeded()
        .err
    )
    assert "\x1b[?25l" in shown and "warning:" in shown
    assert ("\x1b[33m" in shown or "\x1b[32m" in shown) == (not no_color)


@pytest.mark.parametrize("folder", sorted((ROOT / "tests/stored").glob("*/")), ids=lambda folder: folder.name)
def test_what_was_stored_still_opens(fairpsl, folder):
    for results in folder.glob("results/*/"):
        assert "SHA-256" in fairpsl("report", results).succeeded().out
    assert fairpsl("audit", folder / "results/infer", "--data", folder / "data").succeeded().rows[0]["n"] == "2"
    assert fairpsl("infer", folder / "model.psl", "--data", folder / "data").succeeded().measure("rd") == 0.05
