"""Builds the course as a static JupyterLite site: `python lite/build.py FOLDER`.

The site holds Pyodide and every wheel, so that a browser needs nothing from another server.
"""

from __future__ import annotations

import hashlib
import json
import os
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

from jupyterlite_pyodide_kernel import constants

_ROOT = Path(__file__).resolve().parent.parent
_REQUIREMENTS = _ROOT / "lite" / "requirements.txt"
_KERNEL = Path(sys.prefix, "share/jupyter/labextensions", constants.PYODIDE_KERNEL_NPM_NAME)
_WITH_EXTENSIONS = ("anywidget", "gpukern", "jupyterlab-widgets")
"""The wheels that also have a part for JupyterLab."""


def _run(*command: str | Path, folder: Path | None = None, **variables: str) -> None:
    if subprocess.run(command, cwd=folder, env=os.environ | variables).returncode:
        sys.exit(f"error: this step failed: {' '.join(map(str, command))}")


def _fetch_pyodide(work: Path, pyodide: Path) -> None:
    npm = shutil.which("npm") or sys.exit("error: Pyodide comes from npm, which is not installed")
    _run(npm, "pack", "--silent", f"pyodide@{constants.PYODIDE_VERSION}", folder=work)
    pyodide.mkdir(parents=True)
    with tarfile.open(next(work.glob("pyodide-*.tgz"))) as archive:
        for member in archive:
            if not member.name.endswith((".html", ".map", ".ts")) and (
                file := archive.extractfile(member)
            ):
                (pyodide / Path(member.name).name).write_bytes(file.read())


def _fetch_wheels(work: Path, pyodide: Path, abi: str) -> None:
    pip, flags = (sys.executable, "-m", "pip"), ("--quiet", "--no-deps")
    # PyYAML has no wheel for the browser. Without its optional C, it is pure Python.
    yaml = ("--no-binary=pyyaml", f"--constraint={_REQUIREMENTS}", "pyyaml")
    _run(*pip, "wheel", *flags, "--no-cache-dir", "-w", work, *yaml, PYYAML_FORCE_LIBYAML="0")
    _run(
        *(*pip, "download", *flags, "--only-binary=:all:", f"--find-links={work}"),
        *(f"--platform=pyemscripten_{abi}_wasm32", f"--requirement={_REQUIREMENTS}"),
        *(f"--python-version={constants.PYODIDE_PYTHON_VERSION}", f"--dest={pyodide}"),
    )
    _run(*pip, "wheel", *flags, "-w", pyodide, _ROOT)
    for name in ("ipykernel", "piplite", "pyodide_kernel"):
        shutil.copy(next(_KERNEL.glob(f"static/pypi/{name}-*.whl")), pyodide)


def _lock_entry(wheel: Path) -> dict[str, object]:
    name, version, *_ = wheel.name.split("-")
    return {
        "name": re.sub(r"[_.]", "-", name.lower()),
        "version": version,
        "file_name": wheel.name,
        "sha256": hashlib.sha256(wheel.read_bytes()).hexdigest(),
        "install_dir": "site",
        "package_type": "package",
        "depends": [],  # All are loaded when the kernel starts.
        "imports": [],
    }


def build(site: Path, work: Path) -> None:
    pyodide = work / "static" / "pyodide"  # JupyterLite looks here.
    _fetch_pyodide(work, pyodide)
    lock_file = pyodide / constants.PYODIDE_LOCK
    lock = json.loads(lock_file.read_text("utf-8"))
    _fetch_wheels(work, pyodide, lock["info"]["abi_version"])
    packages = {entry["name"]: entry for entry in map(_lock_entry, sorted(pyodide.glob("*.whl")))}
    lock_file.write_text(json.dumps(lock | {"packages": packages}))

    kernel = {"loadPyodideOptions": {"packages": list(packages)}}
    page = {"appName": "gpukern", "exposeAppInBrowser": True}
    page |= {"litePluginSettings": {constants.PYODIDE_KERNEL_PLUGIN_ID: kernel}}
    (work / "jupyter-lite.json").write_text(json.dumps({"jupyter-config-data": page}))
    extensions = [pyodide / str(packages[name]["file_name"]) for name in _WITH_EXTENSIONS]
    settings = {
        "federated_extensions": [str(each) for each in (_KERNEL, *extensions)],
        "ignore_sys_prefix": True,
        "no_sourcemaps": True,
        "output_dir": str(work / "site"),
    }
    (work / "jupyter_lite_config.json").write_text(json.dumps({"LiteBuildConfig": settings}))
    ignored = shutil.ignore_patterns(".*", "__pycache__", "nbval.cfg")
    shutil.copytree(_ROOT / "notebooks", work / "files", ignore=ignored)
    _run(sys.executable, "-m", "jupyterlite_core", "build", folder=work)
    if (site / "jupyter-lite.json").exists():  # Only an earlier site is ever removed.
        shutil.rmtree(site)
    shutil.copytree(work / "site", site, dirs_exist_ok=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="gpukern-site-") as temporary:
        build(Path(sys.argv[1]), Path(temporary))
    print(f"Built {sys.argv[1]}. To try it: python -m http.server --directory {sys.argv[1]}")
