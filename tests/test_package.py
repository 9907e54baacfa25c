"""The package as a whole: its imports, its extras, its examples and its docs."""

import ast
import doctest
import graphlib
import json
import re
import shlex
import subprocess
import sys

import pytest
from helpers import ROOT, run_python

import online_lvq
from online_lvq.cli import main

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
WITHOUT_EXTRAS = """
import sys
sys.modules.update(dict.fromkeys(["duckdb", "tqdm", "matplotlib", "pyspark", "paho", "pandas", "sklearn"]))
sys.modules.update(dict.fromkeys(["bokeh", "flask", "waitress", "werkzeug", "apprise"]))
"""


LAYERS = [
    {"_extras", "_text", "_json", "_native"},
    {"_kernels"},
    {"_inputs"},
    {"_storage"},
    {"_model"},
    {"glvq", "lmlvq", "explain", "checkpoint"},
    {"_signals", "_detector", "_export"},
    {"signals", "detector"},
    {"fleet", "export"},
    {"_plots", "_spark_checks"},
    {"plot", "spark", ""},
    {"_ingest"},
    {"_service"},
    {"cli"},
    {"__main__"},
]


def layer(module):
    folder = [*module.split("."), ""][1]
    (height,) = [height for height, folders in enumerate(LAYERS) if folder in folders]
    return height, folder


def test_each_layer_imports_only_those_below():
    imports = {}
    for path in (ROOT / "online_lvq").rglob("*.py"):
        module = ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
        names = imports[module] = set()
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                names.update(alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                for alias in node.names:
                    is_module = (ROOT / node.module.replace(".", "/") / f"{alias.name}.py").exists()
                    names.add(f"{node.module}.{alias.name}" if is_module else node.module)
        for name in names:
            if name.startswith("online_lvq"):
                assert layer(name) == layer(module) or layer(name)[0] < layer(module)[0], (module, name)
            assert "._native" in module or not name.startswith(("numba", "llvmlite")), (module, name)
        if layer(module)[0] > layer("online_lvq.signals")[0]:
            assert not re.search(r"(engine|model|\))\.state\b", path.read_text(encoding="utf-8")), module
    graphlib.TopologicalSorter(imports).prepare()


def test_only_the_store_has_sql_and_the_service_reaches_only_the_host():
    for path in (ROOT / "online_lvq").rglob("*.py"):
        text = path.read_text(encoding="utf-8")
        is_exempt = "_store" in path.parts or "_ingest" in path.parts  # which asks DuckDB
        assert is_exempt or not re.search(r"\b(SELECT|INSERT|DELETE|UPDATE|PRAGMA) ", text), path
        assert "_service" not in path.parts or not re.search(r"\b[fF]leet\._(?!host )", text), path


def test_the_command_starts_without_what_few_of_its_runs_need():
    loaded = run_python("-c", "import sys, online_lvq.cli; print(*sys.modules)").stdout.split()
    assert "online_lvq.cli._serve" in loaded
    assert not {"river.forest", "scipy.stats", "pandas", "duckdb", "bokeh", "matplotlib"} & set(loaded)


def test_the_demo_needs_no_extra():
    printed = run_python(
        "-c", WITHOUT_EXTRAS + "from online_lvq.cli import main; sys.exit(main(['demo']))"
    ).stdout
    accuracies = dict(re.findall(r"(\w+Classifier) +([\d.]+)%", printed))
    assert len(accuracies) == 4
    assert float(accuracies["GLVQClassifier"]) > 90


@pytest.mark.parametrize(
    ("code", "extra"),
    [
        ("import online_lvq.plot", "plot"),
        ("import online_lvq.spark", "spark"),
        ("from online_lvq.cli import main; main(['evaluate', 'log.csv', '--target', '1'])", "cli"),
        ("from online_lvq.cli import main; main(['serve'])", "mqtt"),
        ("from online_lvq.cli import main; main(['demo', '--console-port', '8080'])", "console"),
        ("from online_lvq.cli import main; main(['notify', 'json://127.0.0.1'])", "notify"),
    ],
)
def test_an_absent_extra_gives_its_install_command(code, extra):
    result = subprocess.run(
        [sys.executable, "-c", WITHOUT_EXTRAS + code], capture_output=True, text=True, cwd=ROOT
    )
    assert f'pip install ".[{extra}]"' in result.stderr


@pytest.mark.parametrize("name", [name for name in online_lvq.__all__ if name[0].isupper()])
def test_help_is_enough(name):
    public = getattr(online_lvq, name)
    headings = set(re.findall(r"(\w+)\n *---", public.__doc__))
    assert headings >= {"Examples", "References"} and headings & {"Parameters", "Attributes"}
    example = doctest.DocTestParser().get_doctest(public.__doc__, {}, name, None, 0)
    failed, attempted = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(example)
    assert attempted > failed == 0


def test_the_late_labels_example():
    assert (
        float(re.search(r"Accuracy: ([\d.]+)%", run_python(ROOT / "examples/late_labels.py").stdout)[1]) > 85
    )


def test_the_asyncio_example(tmp_path):
    printed = run_python(ROOT / "examples/asyncio_service.py", cwd=tmp_path).stdout
    events = [(e["key"], e["start"], e["ongoing"]) for e in map(json.loads, printed.splitlines())]
    assert events == [("pump-2", 400, True), ("pump-2", 400, False)]


def test_the_story_of_an_alarm(tmp_path):
    lines = run_python(ROOT / "examples/name_an_alarm.py", cwd=tmp_path).stdout.splitlines()
    assert [line.split(",")[0] for line in lines if " at " in line] == [
        "pump-1 at 180 s: an unnamed alarm",
        "pump-2 at 150 s: cavitation",
        "pump-2 at 234 s: an unnamed alarm",
    ]
    assert (tmp_path / "name_an_alarm.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("script", "magic"),
    [
        *((f"{name}.py", b"\x89PNG") for name in ("explain_and_plot", "machine_vibration", "mechanism")),
        pytest.param("drift_animation.py", b"GIF8", marks=pytest.mark.slow),
    ],
)
def test_the_examples_that_draw(script, magic, tmp_path):
    run_python(ROOT / "examples" / script, cwd=tmp_path)
    assert {picture.read_bytes()[: len(magic)] for picture in tmp_path.iterdir()} == {magic}


NEED_A_SERVER = "spark", "service", "broker", "console", "notifications"
WITH_CODE = [page for page in PAGES if re.search("```py|\nonline-lvq ", page.read_text(encoding="utf-8"))]


@pytest.mark.parametrize(
    "page",
    [page for page in WITH_CODE if page.stem not in NEED_A_SERVER],
    ids=lambda p: p.name,
)
def test_the_code_in_the_docs_runs(page, tmp_path, monkeypatch):
    """Blocks run in order, those with prompts as doctests. Pages that need a server run elsewhere."""
    monkeypatch.chdir(tmp_path)
    scope, n_run = {}, 0
    for language, block in re.findall(r"```(\w+)\n(.*?)```", page.read_text(encoding="utf-8"), re.S):
        n_run += language in ("python", "pycon")
        if language == "python":
            exec(block, scope)
        elif language == "pycon":
            test = doctest.DocTestParser().get_doctest(block, scope, page.name, None, 0)
            assert (
                doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(test, clear_globs=False).failed == 0
            )
            scope = test.globs
        elif language == "sh":
            for command in re.findall(r"^online-lvq (.*)", block, re.M):
                if "://" not in command:  # it names a server, so a test that starts one runs it
                    assert main(shlex.split(command, comments=True)) == 0
    assert n_run


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / name if name else page
        assert target.exists(), name
        headings = re.findall("^#+ (.*)", target.read_text(encoding="utf-8"), re.M) if anchor else [""]
        assert anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings], name


def test_the_reference_names_everything_public():
    text = (ROOT / "docs/reference.md").read_text(encoding="utf-8")
    ours = [cls for cls in online_lvq.GLVQClassifier.__mro__ if cls.__module__.startswith("online_lvq")]
    names = {
        name
        for cls in [*ours, *online_lvq.Fleet.__mro__, online_lvq.SignalClassifier, online_lvq.LVQDetector]
        for name in vars(cls)
        if not name.startswith("_")
    }
    names.update(
        online_lvq.__all__,
        online_lvq.GLVQClassifier()._get_params(),
        online_lvq.LMLVQClassifier()._get_params(),
    )
    assert [name for name in names if not re.search(rf"[`.]{name}\b", text)] == []
