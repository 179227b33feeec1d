import copy
import os
import sys

import numpy as np
import pytest
from IPython.core.completer import provisionalcompleter
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

FILL = "__kernel void fill(__global int* p) { p[get_global_id(0)] = 7; }"


@pytest.fixture
def shell():
    config = Config(HistoryManager={"enabled": False}, Completer={"use_jedi": False})
    shell = InteractiveShell.instance(config=config)
    shell.run_cell("%load_ext gpukern\nimport gpukern as gk\nget_global_python = 1")
    yield shell
    InteractiveShell.clear_instance()


def completed(shell, text):
    with provisionalcompleter():
        found = list(shell.Completer.completions(text, len(text)))
    return {text[: each.start] + each.text for each in found}


@pytest.mark.parametrize(
    ("text", "endings"),
    [
        ("%%opencl --ta", ["rget"]),
        ("%%opencl -q -fno", ["-alias"]),
        ("%%il -t c", ["ypress", "ayman", "apeverde"]),
        ("%%isa --target=rv7", ["70", "40"]),
        ("%%opencl --calls ", ["auto", "keep", "inline"]),
        ('%%opencl --compare "--max', ["-gprs"]),
        ('%%opencl --run "f(get_global_p', ["ython"]),
        ("%gpukern --", ["target"]),
        ("%%opencl\nint i = get_global_", ["id", "size", "offset"]),
        ("%%opencl\nbarrier(CLK_LOC", ["AL_MEM_FENCE"]),
        ("%%opencl\nfloat my_total;\n  x = 2*my_t", ["otal"]),
        ("%%il\nil_cs_2_0\ndcl_lit", ["eral"]),
        ("%%il\nmov r0, vAbsTidF", ["lat"]),
        ("%%il\nuav_raw_st", ["ore"]),
        ("%%isa\ns_endp", ["gm"]),
        ("%%isa\n.group", ["_size"]),
        ("%%isa -t cypress\n0 x: MULLO_U", ["INT"]),
        ("%%isa\n.target rv770\n0 x: MULLO_U", ["INT"]),
        ("%%isa -t cypress\ns_endp", []),
        ("x = 1\nget_global_", ["python"]),
    ],
)
def test_tab_completes(shell, text, endings):
    assert completed(shell, text) == {text + ending for ending in endings}


def test_loading_again_and_unloading_lose_nothing(shell):
    shell.run_cell("%%opencl -q --name shared\n#define N 3\n")
    shell.run_cell(f"%%opencl -q\n{FILL}")
    shell.run_cell("%gpukern --target barts\n%load_ext gpukern\n%reload_ext gpukern").raise_error()
    assert len(shell.Completer.custom_matchers) == 1
    shell.run_cell("%unload_ext gpukern").raise_error()
    assert not (shell.find_cell_magic("opencl") or shell.Completer.custom_matchers)
    assert isinstance(shell.user_ns["fill"], shell.user_ns["gk"].Kernel)
    shell.run_cell("%load_ext gpukern")
    shell.run_cell(f'%%opencl -q\n#include "shared"\n{FILL.replace("7", "N")}').raise_error()
    assert shell.user_ns["fill"].target == "barts"


def test_a_python_kernels_source_is_shown_as_it_was_typed(shell):
    cell = "@gk.kernel\ndef one(x: gk.Array[gk.i32]):\n    x[0] = 1\n%gpukern -t 'HD 7970'"
    shell.run_cell(cell, store_history=True).raise_error()
    source = shell.user_ns["one"]._job.source.text
    assert source.rstrip().endswith("\n%gpukern -t 'HD 7970'")
    assert "get_ipython" not in shell.user_ns["one"]._repr_html_()


def test_kernels_programs_and_runs_can_be_copied(shell):
    shell.run_cell(f"program = gk.compile({FILL!r})")
    shell.run_cell("@gk.kernel\ndef seven(p):\n    p[gk.global_id(0)] = 7", store_history=True)
    program, seven = shell.user_ns["program"], shell.user_ns["seven"]
    seven.specialize(np.zeros(1, np.int32))
    for kernel in (*copy.deepcopy([program.fill, seven]), copy.deepcopy(program).fill):
        data = np.zeros(4, np.int32)
        run = kernel(data, global_size=4)
        assert data.tolist() == [7] * 4
        assert copy.deepcopy(run).profile == run.profile


@pytest.mark.skipif(os.name != "posix", reason="it needs a pseudo-terminal")
def test_a_terminal_gets_plain_text(tmp_path):
    pexpect = pytest.importorskip("pexpect")
    environment = os.environ | {"IPYTHONDIR": str(tmp_path), "PROMPT_TOOLKIT_NO_CPR": "1"}
    words = ["-m", "IPython", "--ext=gpukern", "--colors=nocolor", "--no-confirm-exit"]
    terminal = pexpect.spawn(sys.executable, words, env=environment, encoding="utf-8", timeout=90)
    dialogue = [
        (f"%%opencl\n{FILL}", "buffer_store_dword"),
        ("import numpy; fill(numpy.zeros(4, 'i4'), global_size=4)", "fill ran on tahiti"),
        ("fill(1, global_size=4)", "hint: check the order of the arguments"),
    ]
    with terminal:
        for number, (typed, answer) in enumerate(dialogue, 1):
            terminal.expect_exact(f"In [{number}]")
            terminal.send(f"\x1b[200~{typed}\x1b[201~\x1b\r")  # A paste, and Alt-Enter.
            terminal.expect_exact(answer)
            assert "Traceback" not in terminal.before and "<div" not in terminal.before


@pytest.mark.parametrize(
    ("cell", "words"),
    [
        (f"# A note\n%%opencl\n{FILL}", "must be the cell's first line"),
        ("// A note\n\n%%il -q\nil_cs_2_0\nend", "%%il must be the cell's first line"),
        (f"%opencl\n{FILL}", "write %%opencl"),
        (f"#define N 4\n{FILL}", "make %%opencl its first line"),
        (f"%%opencl Cypress\n{FILL}", "write --target Cypress"),
        (f"%%opencl -q # a note\n{FILL}", "start on the next line"),
        (f"%%opencl \u2013target cypress\n{FILL}", "plain hyphens"),
    ],
)
def test_a_slip_at_the_top_of_a_cell_is_explained(shell, capsys, cell, words):
    assert not shell.run_cell(cell).success
    assert words in capsys.readouterr().out


def test_python_that_only_holds_a_kernel_cell_is_left_alone(shell):
    assert shell.run_cell(f"# A note\ntext = '''\n%%opencl\n{FILL}'''").success
    assert shell.run_cell(f"\n\n%%opencl -q -I tahiti\n{FILL}").success
    assert shell.check_complete(FILL)[0] == "invalid"
