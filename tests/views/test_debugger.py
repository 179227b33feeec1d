"""The debugger's grids and findings, in JupyterLab in a real browser."""

import re

import pytest

from tests.views.lab import running

expect = pytest.importorskip("playwright.sync_api").expect
expect.set_options(timeout=60_000)

pytestmark = pytest.mark.slow

KERNEL = """%%opencl -q
__kernel void k(__global float* out, __local void* raw, int n) {
    __local float t[256];
    int i = get_global_id(0), unset, own[16];  // <img src=x onerror=console.error('ran')>
    for (int j = 0; j < 16; j++) own[j] = j;
    t[i] = ((__local float*)raw)[i] = i * 0.5f;
    out[i] = i == 200 ? unset : own[n] + t[i];
}"""
DEBUG = """k.debug(np.zeros(256, np.float32), gk.Local(1024), 3, global_size=256, local_size=256,
work_item=50, check=True).break_at(5).run()"""
IS_ON_TOP = """node => {
    const { x, y, width, height } = node.getBoundingClientRect();
    return node.contains(document.elementFromPoint(x + width / 2, y + height / 2));
}"""


def wait_until_in_sight(locator):
    locator.page.wait_for_function(IS_ON_TOP, arg=locator.element_handle())


def test_it_keeps_its_lane_and_names_in_sight_and_goes_to_a_finding(tmp_path):
    with running(tmp_path) as lab:
        view = lab.run("lanes", [KERNEL, DEBUG]).locator(".gk-live .gk-debugger")
        panel = view.get_by_role("tabpanel")
        grid, step = panel.locator(".gk-lanes"), view.get_by_role("button", name="Instruction ▷")
        expect(grid.locator("mark").first).to_have_text("50")
        wait_until_in_sight(grid.locator("mark").first)
        wait_until_in_sight(grid.get_by_text("in all lanes"))

        grid.evaluate("grid => grid.scrollTo(300, 9999)")
        wait_until_in_sight(grid.locator("u").first)
        wait_until_in_sight(grid.locator("u").last)
        status = view.get_by_role("status").inner_text()
        step.click()
        expect(view.get_by_role("status")).not_to_have_text(status)
        view.page.wait_for_timeout(200)
        assert grid.evaluate("grid => grid.scrollLeft") == 300, "it stays where the user left it"

        view.get_by_role("tab", name="Findings (1)").click()
        panel.get_by_role("button", name="Go there").click()
        expect(view.get_by_role("status")).to_contain_text("line 7; stopped by a finding")
        expect(view.locator(".gk-card").first).to_contain_text("Uninitialised value: unset")
        view.get_by_role("tab", name="Registers").click()
        expect(grid.locator("mark.gk-culprit").first).to_have_text("200")
        wait_until_in_sight(grid.locator("mark.gk-culprit").first)

        view.get_by_role("tab", name="LDS").click()
        expect(panel).to_contain_text(re.compile(r"t\[192\]\s+96\s+96\.5"))
        panel.get_by_role("button", name="float").click()
        expect(panel).to_contain_text(re.compile(r"raw\[192\]\s+96\s+96\.5"))
        assert lab.errors == []
