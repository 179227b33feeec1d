"""A real JupyterLab on a free local port, and a real Chromium that opens notebooks in it."""

import json
import os
import secrets
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.support import judges

_ROOT = Path(__file__).parents[2]
_PATIENCE = 90_000
"""In milliseconds. It matters only on a busy machine."""
_QUIET_BROWSER = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
_SETTINGS = {
    "notification": {"fetchNews": "false", "checkForUpdates": False},
    "themes": {"adaptive-theme": True},
}


class Lab:
    def __init__(self, folder, url, token, browser):
        self.folder, self.url, self.token, self.browser = folder, url, token, browser
        self.errors = []
        """What the pages have put on the console as errors."""

    def run(self, name, cells, theme="light", width=1200, height=2400, waits=True):
        """Opens a notebook of these cells, runs them all, and returns the page."""
        import nbformat

        cells = ["%load_ext gpukern\nimport numpy as np\nimport gpukern as gk", *cells]
        notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)))
        notebook.metadata.kernelspec = {"name": "python3", "display_name": "Python 3"}
        nbformat.write(notebook, self.folder / f"{name}.ipynb")
        page = self.open(name, theme, width, height)
        page.evaluate("jupyterapp.shell.collapseLeft()")
        page.evaluate(
            "void " * (not waits) + "jupyterapp.commands.execute('notebook:run-all-cells')"
        )
        return page

    def open(self, name, theme="light", width=1200, height=2400):
        """The page of a notebook in the folder, once its kernel has started."""
        page = self.browser.new_page(
            viewport={"width": width, "height": height}, color_scheme=theme
        )
        page.set_default_timeout(_PATIENCE)
        page.on("pageerror", lambda error: self.errors.append(str(error)))
        page.on("console", lambda said: said.type == "error" and self.errors.append(said.text))
        page.goto(f"{self.url}doc/workspaces/{name}/tree/{name}.ipynb?token={self.token}")
        session = "window.jupyterapp?.shell.currentWidget?.sessionContext?.session"
        page.wait_for_function(f"{session}?.kernel?.status == 'idle'")
        return page


def _start_server(folder, token):
    settings = folder / "settings" / "@jupyterlab" / "apputils-extension"
    settings.mkdir(parents=True)
    for name, values in _SETTINGS.items():
        (settings / f"{name}.jupyterlab-settings").write_text(json.dumps(values))
    environment = os.environ | {
        "JUPYTERLAB_SETTINGS_DIR": str(folder / "settings"),
        "JUPYTERLAB_WORKSPACES_DIR": str(folder / "workspaces"),
        "JUPYTER_PATH": str(_ROOT / "magics"),  # For its labextensions folder.
        "JUPYTER_DATA_DIR": str(folder / "data"),  # It holds which notebooks are trusted.
        "JUPYTER_RUNTIME_DIR": str(folder / "runtime"),
        "JUPYTER_TOKEN": token,
        "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]),
        "PYTHONPATH": str(_ROOT),
    }
    command = [sys.executable, "-m", "jupyterlab", "--allow-root", "--no-browser", "--ip=127.0.0.1"]
    command += ["--port=0", f"--notebook-dir={folder}", "--expose-app-in-browser"]
    command += ["--LabApp.extension_manager=readonly"]  # The default asks PyPI.
    return subprocess.Popen(command, env=environment, stderr=subprocess.DEVNULL)


def _url_of(server, folder):
    announcement = folder / "runtime" / f"jpserver-{server.pid}-open.html"
    while not announcement.exists():
        assert server.poll() is None, "JupyterLab did not start"
        time.sleep(0.1)
    return json.loads((folder / "runtime" / f"jpserver-{server.pid}.json").read_text())["url"]


@contextmanager
def running(folder):
    pytest.importorskip("jupyterlab")
    playwright = pytest.importorskip("playwright.sync_api")
    chromium, token = judges.program("chromium"), secrets.token_hex()
    server = _start_server(folder, token)
    try:
        with playwright.sync_playwright() as driver:
            browser = driver.chromium.launch(executable_path=chromium, args=_QUIET_BROWSER)
            yield Lab(folder, _url_of(server, folder), token, browser)
    finally:
        server.kill()  # Asked politely, it sometimes never ends.
        server.wait()
