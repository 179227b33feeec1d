"""gpukern installs beside Google Colab's pinned packages, and works in a kernel made of them."""

import shutil
import subprocess
import sys
import venv
from pathlib import Path

import pytest
from jupyter_client import KernelManager
from jupyter_client.kernelspec import KernelSpec

from tests import examples

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(sys.version_info >= (3, 14), reason="Colab's pins have no wheels for it"),
]

ROOT = Path(__file__).parents[2]
PINS = Path(__file__).with_name("colab.txt")
WIDGET = "application/vnd.jupyter.widget-view+json"
SQUARES = """%%opencl
__kernel void squares(__global uint* p) { uint i = get_global_id(0); p[i] = i * i; }"""


def pip(python, *arguments):
    command = [sys.executable, "-m", "pip", "--python", python, *arguments]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def colab(tmp_path_factory):
    """Its Python, with the packages that it had before gpukern was installed."""
    folder = tmp_path_factory.mktemp("colab")
    builder = venv.EnvBuilder(symlinks=sys.platform != "win32")
    builder.create(folder / "venv")
    python = builder.ensure_directories(folder / "venv").env_exe
    pip(python, "install", "--no-compile", "--requirement", PINS)
    before = set(pip(python, "freeze").splitlines())
    # A build writes into its source folder.
    shutil.copytree(ROOT, folder / "source", ignore=shutil.ignore_patterns(".*", "build", "dist"))
    pip(python, "install", "--no-compile", f"{folder / 'source'}[cuda]")
    return python, before


@pytest.fixture(scope="module")
def run(colab, tmp_path_factory):
    """Runs a cell, and returns its messages."""
    manager = KernelManager()
    arguments = [colab[0], "-I", "-m", "ipykernel_launcher", "-f", "{connection_file}"]
    manager._kernel_spec = KernelSpec(argv=arguments)
    manager.start_kernel(cwd=tmp_path_factory.mktemp("content"))
    client = manager.client()

    def run(cell, status="ok"):
        messages = []
        reply = client.execute_interactive(cell, output_hook=messages.append, timeout=300)
        assert reply["content"]["status"] == status, reply["content"]
        assert [each for each in contents(messages, "stream") if each["name"] == "stderr"] == []
        return messages

    try:
        client.start_channels()
        client.wait_for_ready(timeout=120)
        run("%load_ext gpukern\nimport numpy as np")
        run("import IPython; assert IPython.__version__ == '7.34.0'")
        yield run
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)


def contents(messages, kind):
    return [each["content"] for each in messages if each["msg_type"] == kind]


def test_installing_changes_none_of_colabs_packages(colab):
    python, before = colab
    assert "ipython==7.34.0" in before
    assert before - set(pip(python, "freeze").splitlines()) == set()


def test_the_readmes_cells_run(run):
    for cell in examples.cells(ROOT / "README.md"):
        messages = run(cell)
    assert "s on tahiti" in contents(messages, "stream")[0]["text"]


def test_a_cell_shows_its_view_and_its_widget(run):
    messages = run(SQUARES)
    static, live = (each["data"] for each in contents(messages, "display_data"))
    assert "s_endpgm" in static["text/html"]
    assert live[WIDGET]["model_id"] in [each["comm_id"] for each in contents(messages, "comm_open")]


@pytest.mark.parametrize("engine", ["numpy", "native"])
def test_both_engines_run(run, engine):
    run(SQUARES)
    run(f"""p = np.zeros(1000, np.uint32)
assert squares(p, global_size=p.size, engine="{engine}").engine == "{engine}"
assert (p == np.arange(1000) ** 2).all()""")


@pytest.mark.parametrize(
    "cell, words",
    [
        (SQUARES.replace("i * i", "i * j"), "'j'"),
        (SQUARES.removeprefix("%%opencl"), "make %%opencl its first line"),
        ("squares(np.zeros(8, np.uint32), global_size=64)", "out of bounds"),
    ],
)
def test_an_error_has_no_traceback(run, cell, words):
    run(SQUARES)
    (error,) = contents(run(cell, status="error"), "error")
    shown = "\n".join(error["traceback"])
    assert words in shown and "Traceback" not in shown and ".py" not in shown
