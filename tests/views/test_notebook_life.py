"""Views in JupyterLab, as their notebook is saved, copied, restarted and handed on."""

import re

import pytest

from tests.views.lab import running

expect = pytest.importorskip("playwright.sync_api").expect
expect.set_options(timeout=60_000)

pytestmark = pytest.mark.slow

KERNEL = """%%opencl --run "twice(y, global_size=y.size)"
__kernel void twice(__global float* y) {
    y[get_global_id(0)] *= 2;
}"""
SWEEP = 'gk.sweep(twice, args=(y,), global_size=y.size, targets=["cypress", "tahiti"])'
CELLS = ["y = np.ones(256, np.float32)", KERNEL, "twice.debug(y, global_size=64)", SWEEP]
SPIN = """%%opencl -q
__kernel void spin(__global volatile int* p) { while (*p == 0); }"""
SESSION = "jupyterapp.shell.currentWidget.sessionContext"


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    with running(tmp_path_factory.mktemp("lab")) as lab:
        yield lab


@pytest.fixture(scope="module")
def page(lab):
    """The tests take it through its life in order."""
    page = lab.run("life", CELLS, height=4000)
    expect(page.locator(".gk-live")).to_have_count(4)
    page.evaluate("jupyterapp.commands.execute('docmanager:save')")
    return page


def shown(page, kind):
    return page.locator(f"{kind}:visible")


def test_a_copy_shows_its_views_while_the_original_is_live(lab, page):
    expect(shown(page, ".gk-saved")).to_have_count(0)
    (lab.folder / "copy.ipynb").write_bytes((lab.folder / "life.ipynb").read_bytes())
    page.evaluate("void jupyterapp.commands.execute('docmanager:open', {path: 'copy.ipynb'})")
    expect(shown(page, ".gk-saved")).to_have_count(4)
    page.evaluate("void jupyterapp.commands.execute('docmanager:open', {path: 'life.ipynb'})")
    expect(shown(page, ".gk-saved")).to_have_count(0)


def test_after_a_restart_a_control_says_to_run_the_cell_again(page):
    page.evaluate(f"{SESSION}.restartKernel()")
    inspector, debugger = (page.locator(".gk-live").nth(n) for n in (0, 2))
    inspector.get_by_label("Chip").select_option("cayman")
    debugger.get_by_role("button", name="Line ▶").click()
    for view in (inspector, debugger):
        expect(view.get_by_role("alert")).to_contain_text("Run the cell again")
    expect(inspector.get_by_label("Chip")).to_have_value("tahiti")
    expect(page.locator("[aria-busy=true]")).to_have_count(0)


def test_a_reopened_notebook_has_its_views_alone_with_tabs_and_links(lab, page):
    page.evaluate(f"{SESSION}.shutdown()")
    reopened = lab.open("copy", height=4000)
    expect(shown(reopened, ".gk-saved")).to_have_count(4)
    errors = reopened.get_by_text("Error displaying widget")
    expect(errors).to_have_count(4)
    expect(errors.locator("visible=true")).to_have_count(0)
    inspector = reopened.locator(".gk-saved").first
    inspector.locator(".gk-source .r", has_text="*= 2").hover()
    expect(inspector.locator(".gk-isa .gk-near", has_text="buffer_store")).to_have_count(1)
    inspector.get_by_role("tab", name="Registers").click()
    expect(inspector.get_by_role("img")).to_be_visible()
    reopened.locator(".gk-sweep").get_by_role("button", name="seconds").click()
    expect(reopened.locator("[aria-sort]")).to_contain_text("seconds")
    reopened.close()


def test_an_untrusted_notebook_names_its_charts_and_drops_their_labels(lab, page):
    text = (lab.folder / "copy.ipynb").read_text()
    (lab.folder / "theirs.ipynb").write_text(text.replace("256,", "512,"))  # Its signature is void.
    theirs = lab.open("theirs", height=4000)
    inspector = theirs.locator(".gk-saved").first
    inspector.get_by_text("Registers", exact=True).click()
    expect(inspector.get_by_text("A chart, in a trusted notebook: Live registers")).to_be_visible()
    assert "allocated: " not in inspector.inner_text()
    theirs.close()


def test_a_view_that_a_busy_browser_was_slow_to_load_still_answers(lab):
    page = lab.run("slow", CELLS[:1])
    page.evaluate(
        "AbortSignal.timeout = ((of) => () => of.call(AbortSignal, 0))(AbortSignal.timeout), 0"
    )
    page.locator(".jp-Cell .cm-content").last.fill(KERNEL)
    page.keyboard.press("Control+Enter")
    inspector = page.locator(".gk-live").first
    inspector.get_by_label("Chip").select_option("cayman")
    expect(inspector.locator(".gk-head")).to_contain_text("for cayman")
    assert "[anywidget] Failed to initialize model." in lab.errors
    page.close()


def test_a_mistake_in_a_launch_and_an_interrupt_show_the_users_own_line(lab):
    page = lab.run("errors", ["y = np.ones(64, 'f4')", KERNEL.replace("y.size", "y.szie")])
    error = page.locator("[data-mime-type='application/vnd.jupyter.stderr']")
    expect(error).to_contain_text('cannot --run "twice(y, global_size=y.szie)"')
    expect(error).not_to_contain_text("Traceback")
    page.close()

    start = "debugger = spin.debug(np.zeros(1, 'i4'), global_size=1, max_steps=10**9)"
    page = lab.run("interrupt", [SPIN, f"{start}\nprint('running')\ndebugger.run()"], waits=False)
    expect(page.locator(".jp-OutputArea-output")).to_contain_text("running")
    page.evaluate(f"{SESSION}.session.kernel.interrupt()")
    error = page.locator("[data-mime-type='application/vnd.jupyter.stderr']")
    expect(error).to_have_text(
        re.compile(r"^line 3: debugger.run\(\)\s+KeyboardInterrupt: the debugger")
    )
    page.close()
