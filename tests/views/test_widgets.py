"""The widgets, driven as a person would drive them, in JupyterLab in a real browser."""

import re

import pytest

from tests.views.lab import running

expect = pytest.importorskip("playwright.sync_api").expect
expect.set_options(timeout=60_000)

pytestmark = pytest.mark.slow

ATTACK = "</script><img src=x onerror=console.error('ran')>"
KERNEL = f"""%%opencl --run "halve(x, x * 0, 8, global_size=256)"
__kernel void halve(__global const float* in, __global float* out, int rounds) {{
    for (int n = 0; n < rounds; n++) {{
        float v = in[get_global_id(0) + 256 * n];  // {ATTACK}
        out[get_global_id(0) + 256 * n] = v * 0.5f;
    }}
}}"""
LONG = """%%opencl
__kernel void stir(__global uint* p) {
    uint x = p[get_global_id(0)];
    #pragma unroll
    for (int n = 0; n < 400; n++) x = (x ^ x >> 7) + n;
    p[get_global_id(0)] = x;
}"""


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    with running(tmp_path_factory.mktemp("lab")) as lab:
        yield lab


@pytest.fixture(scope="module")
def page(lab):
    return lab.run("widgets", ["x = np.ones(2048, np.float32)", KERNEL, LONG])


@pytest.fixture(autouse=True)
def _no_console_error(lab):
    yield
    # Without its kernel, JupyterLab itself complains of each widget that it cannot restore.
    # anywidget complains of each that loads slowly.
    harmless = re.compile("widget model not found|Failed to initialize model")
    assert [each for each in lab.errors if not harmless.search(each)] == []


def widget(page, number):
    return page.locator(".gk-live .gk:has([role=tablist])").nth(number)


def test_a_source_line_leads_to_its_il_and_its_machine_code(page):
    inspector = widget(page, 0)
    inspector.locator(".gk-source .r", has_text="v * 0.5f").hover()
    expect(inspector.locator(".gk-isa .gk-near", has_text="v_mul_f32")).to_have_count(1)
    expect(inspector.locator(".gk-il .gk-near", has_text="uav_raw_store")).to_have_count(1)
    expect(inspector.locator(".gk-isa .gk-near", has_text="buffer_load_dword v")).to_have_count(0)
    expect(inspector.locator(".gk-source")).to_contain_text(ATTACK)


def test_the_keyboard_moves_through_rows_and_tabs(page):
    inspector = widget(page, 0)
    inspector.locator(".gk-source .gk-code").focus()
    for _ in range(3):
        page.keyboard.press("ArrowDown")
    expect(inspector.locator(".gk-source .gk-pinned")).to_contain_text("float v")
    inspector.get_by_role("tab", name="Code").focus()
    page.keyboard.press("ArrowRight")
    expect(inspector.get_by_role("tabpanel")).to_contain_text("hold live values")
    inspector.get_by_role("tab", name="Passes").click()
    expect(inspector.get_by_role("tabpanel")).to_contain_text("construct")
    inspector.get_by_role("tab", name="Code").click()


def test_a_line_and_its_code_keep_one_colour(page):
    def colour(pane, text):
        row = widget(page, 0).locator(f"{pane} .r", has_text=text).first
        return row.evaluate("row => getComputedStyle(row).boxShadow")

    assert colour(".gk-source", "v * 0.5f") == colour(".gk-isa", "v_mul_f32")
    assert colour(".gk-source", "v * 0.5f") != colour(".gk-source", "float v")


def test_panes_are_resized_by_dragging(page):
    inspector = widget(page, 2)
    code = inspector.locator(".gk-isa .gk-code")

    def drag(grip, right, down):
        grip.hover()
        at = grip.bounding_box()
        page.mouse.down()
        page.mouse.move(at["x"] + at["width"] / 2 + right, at["y"] + at["height"] / 2 + down)
        page.mouse.up()

    expect(code.locator(".r").last).to_contain_text("s_endpgm")
    before = code.bounding_box()
    drag(inspector.locator(".gk-isa > .gk-divider"), -100, 0)
    drag(inspector.locator(".gk-grip"), 0, 150)
    after = code.bounding_box()
    assert after["width"] - before["width"] == pytest.approx(100, abs=5)
    assert after["height"] - before["height"] == pytest.approx(150, abs=10)


def test_a_divider_passes_over_a_folded_pane(page):
    page.set_viewport_size({"width": 1440, "height": 2400})
    inspector = widget(page, 0)
    inspector.get_by_role("button", name="AMD IL").click()
    before = inspector.locator(".gk-isa").bounding_box()["width"]
    inspector.locator(".gk-isa > .gk-divider").press("ArrowLeft")
    assert inspector.locator(".gk-isa").bounding_box()["width"] - before == pytest.approx(40, abs=3)
    inspector.get_by_role("button", name="AMD IL").click()


def test_a_search_counts_its_matches_and_scrolls_to_each(page):
    inspector = widget(page, 2)
    expect(inspector.locator(".gk-isa .r").last).to_contain_text("s_endpgm")
    field = inspector.get_by_label("Find in the code")
    field.press_sequentially("V_XOR")
    field.press("Shift+Enter")
    expect(inspector.locator(".gk-find")).to_have_text("400 of 400")
    expect(inspector.locator(".gk-isa .r", has_text="v_xor").last).to_be_in_viewport()
    field.fill("v_nothing")
    expect(inspector.locator(".gk-find")).to_have_text("No match")


def test_switching_the_chip_opening_the_stall_and_taking_the_cure(page):
    inspector = widget(page, 0)
    inspector.get_by_label("Chip").select_option("cayman")
    inspector.locator(".gk-isa .w", has_text="WAIT_ACK").click()
    expect(inspector.locator(".gk-open")).to_contain_text("'in' may be the same memory as 'out'")
    expect(inspector.locator(".gk-tied")).to_have_text(
        [re.compile(each) for each in ("WAIT_ACK", "VFETCH", "MEM_RAT")]
    )
    inspector.get_by_label("Toggle an option").select_option("-fno-alias")
    expect(inspector.locator(".gk-head")).to_contain_text("0 ACK waits -1")
    expect(inspector).to_contain_text("halve is still built for tahiti")


def test_a_wrong_option_is_explained_in_place(page):
    inspector = widget(page, 0)
    inspector.get_by_label("Options").clear()
    page.keyboard.type("--cals keep")
    page.keyboard.press("Enter")
    expect(inspector.get_by_role("alert")).to_contain_text("did you mean '--calls'?")


def test_a_stall_in_the_timeline_leads_to_its_instruction(page):
    run = widget(page, 1)
    run.get_by_role("tab", name="Waves").click()
    run.locator("path.span[data-to]:is(.ack, .fetch)").last.dispatch_event("click")
    expect(run.get_by_role("tab", name="Instructions")).to_have_attribute("aria-selected", "true")
    expect(run.locator(".gk-isa .gk-pinned", has_text="s_waitcnt").first).to_be_visible()


def test_a_long_listing_arrives_whole(page):
    expect(widget(page, 2).locator(".gk-isa .r").last).to_contain_text("s_endpgm")


DEBUGGED = f"""%%opencl -q
__kernel void odd(__global float* out) {{
    __local float t[64];
    int i = get_global_id(0);  // {ATTACK}
    if (i & 1)
        t[i % 64] = i * 0.5f;
    out[i] = t[1];
}}"""


def test_the_debugger_steps_forward_and_back(lab):
    page = lab.run("debugger", [DEBUGGED, "odd.debug(np.zeros(100, np.float32), global_size=128)"])
    view = widget(page, 0)
    now, panel = view.locator(".gk-now").first, view.get_by_role("tabpanel")
    view.locator(".r", has_text="i * 0.5f").locator(".gk-dot").click()
    expect(view.locator(".gk-dot.set")).to_have_count(1)
    view.get_by_role("button", name="Run ▶▶").click()
    expect(now).to_contain_text("i * 0.5f")
    expect(view.locator(".gk-mask .on")).to_have_count(64 // 2)
    expect(panel).to_contain_text(re.compile(r"i\s+0\s+1\s+2"))

    page.keyboard.press("ArrowDown")
    expect(now).to_contain_text("out[i]")
    view.get_by_role("tab", name="LDS").click()
    expect(panel).to_contain_text(re.compile(r"·\s+0\.5\s+·\s+1\.5"))
    view.get_by_role("button", name="◀ Line").click()
    expect(panel).not_to_contain_text("0.5")

    view.get_by_label("Follow work-item").fill("999")
    page.keyboard.press("Enter")
    expect(view.get_by_role("alert")).to_contain_text("the last is 127")
    view.get_by_label("Follow work-item").fill("100")
    page.keyboard.press("Enter")
    expect(view.get_by_role("status")).to_contain_text("step 0")
    expect(view).to_contain_text(ATTACK)
    view.get_by_role("button", name="Run ▶▶").click()
    expect(now).to_contain_text("i * 0.5f")
    view.get_by_role("button", name="Run ▶▶").click()
    expect(view.get_by_role("alert")).to_contain_text("work-item 100 writes")
    page.close()


FILL = "__kernel void fill(__global int* p) { for (int n = 0; n < N; n++) p[n * 64] = 1; }"
SWEEP = f"""gk.sweep({FILL!r}, args=(np.zeros(4096, "i4"),), global_size=1, compare=False,
    defines={{"N": [8, "typo", 64, 1]}})"""


@pytest.fixture(scope="module")
def tools(lab):
    return lab.run("tools", [SWEEP, f"%%opencl -q -DN=1\n{FILL} // remark"])


def test_a_sweeps_table_sorts_with_its_failures_last(tools):
    table = tools.locator(".gk-live .gk-sweep:has(button)")
    for order in (["1", "8", "64", "typo"], ["64", "8", "1", "typo"]):
        table.get_by_role("button", name="seconds").click()
        expect(table.locator("td:nth-child(2)")).to_have_text(order)
    expect(tools.locator(".gk-sweep:visible")).to_have_count(1)


def test_a_cell_is_coloured_as_opencl_while_it_has_the_magic(tools):
    editor = tools.locator(".jp-Cell .cm-content").nth(2)
    remark = editor.locator("span", has_text="// remark")
    expect(remark).to_have_css("font-style", "italic")
    editor.click()
    tools.keyboard.press("Control+Home")
    tools.keyboard.press("Delete")
    expect(remark).to_have_count(0)
    tools.keyboard.type("%")
    expect(remark).to_have_count(1)
