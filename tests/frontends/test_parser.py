"""The parser is built only when needed, and its cache is only a convenience."""

import os
import subprocess
import sys

SCRIPT = """
import sys
from gpukern.frontends import opencl
assert "gpukern.frontends.opencl.parser" not in sys.modules
from tests.frontends.support import translate
print(translate("kernel void k(void) {}").modules[0].signature.name)
"""


def kernel_name_with_cache(folder):
    environment = {**os.environ, "GPUKERN_CACHE_DIR": str(folder)}
    environment["PYTHONPATH"] = os.pathsep.join(sys.path)
    done = subprocess.run([sys.executable, "-c", SCRIPT], env=environment, capture_output=True)
    assert done.stderr == b""
    return done.stdout.strip()


def test_a_cache_that_cannot_be_written_costs_only_time(tmp_path):
    (tmp_path / "file").write_text("")
    assert kernel_name_with_cache(tmp_path / "file" / "below") == b"k"


def test_a_damaged_cache_is_rebuilt(tmp_path):
    cache = tmp_path / "opencl.lalr"
    cache.write_bytes(b"damaged")
    assert kernel_name_with_cache(tmp_path) == b"k"
    assert cache.stat().st_size > 1000
