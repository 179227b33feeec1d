"""`gk.from_triton` and `gk.triton_device`."""

from __future__ import annotations

import importlib
import os
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from gpukern.core.chips import Chip
from gpukern.core.diagnostics import CompileError, Error, LaunchError
from gpukern.families import find_chip
from gpukern.files import saved
from gpukern.files.contents import Contents, Recipe
from gpukern.host.browser import install_hint
from gpukern.runtime.compiled import Compiled
from gpukern.runtime.debugging import Debugger
from gpukern.runtime.dtypes import describe
from gpukern.runtime.geometry import from_blocks
from gpukern.runtime.kernel import Call, Configured, Kernel
from gpukern.runtime.program import checked_path
from gpukern.runtime.run import Run
from gpukern.runtime.triton.arrays import for_triton
from gpukern.toolchains.request import check_chip

if TYPE_CHECKING:
    from gpukern.runtime.triton.driver import Launch

_OUR_KEYWORDS = ("engine", "check", "ignore", "max_steps", "work_item", "optimized")
_TRITONS_OPTIONS = ("num_warps", "num_stages", "waves_per_eu")
"""Those that a sweep can vary."""


def _chip_for_triton(target: object) -> Chip:
    try:
        importlib.import_module("triton")
    except ImportError:
        hint = install_hint("pip install 'gpukern[triton]' (on Linux only)")
        raise CompileError("Triton is not installed", hint=hint) from None
    check_chip(chip := find_chip(target), "Triton")
    return chip


def _configured(launch: Launch) -> Configured:
    group = launch.compiled.binary.signature.group_size or (1,)
    axes = max((n for n, count in enumerate(launch.grid, 1) if count != 1), default=1)
    return Kernel(launch.compiled)[launch.grid[:axes], group[0]]


def _trial(keywords: Mapping[str, Any]) -> Callable[[Launch], Run]:
    """Runs one of the autotuner's configurations. The sanitizer looks only at the one that wins."""
    own = {name: keywords[name] for name in ("engine", "max_steps") if name in keywords}
    return lambda launch: _configured(launch)(*launch.arguments, **own)


class TritonKernel(Kernel):
    """A `@triton.jit` function. `isa`, `stats` and its view are those of its latest launch."""

    def __init__(self, function: Any, chip: Chip) -> None:
        self._function, self._own_chip = function, chip
        self._latest: Compiled | None = None
        self._defaults: dict[str, object] = {}
        """The constants of a sweep's variant."""
        self._jit = function
        self._is_autotuned = False
        while not hasattr(self._jit, "raw_src"):  # An autotuner or a heuristic wraps it.
            self._is_autotuned |= hasattr(self._jit, "configs")
            self._jit = self._jit.fn

    @property
    def _is_built(self) -> bool:
        return self._latest is not None

    @property
    def _compiled(self) -> Compiled:
        if self._latest is None:
            hint = "Triton compiles it when it gets its arguments: launch it first"
            raise Error(f"'{self.name}' has no machine code yet", hint=hint)
        return self._latest

    @property
    def _chip(self) -> Chip:
        return self._own_chip

    @property
    def _parameter_names(self) -> list[str]:
        return [*self._jit.arg_names, *_TRITONS_OPTIONS]

    @property
    def name(self) -> str:
        return str(self._jit.__name__)

    def tune(self, /, *args: Any, tolerance: float | None = None, **kwargs: Any) -> Any:
        """Search `num_warps` and `num_stages`, as `Kernel.tune` does our compiler's switches."""
        if self._is_autotuned:
            message = f"@triton.autotune already chooses num_warps and num_stages for '{self.name}'"
            hint = "add to its configs and launch it, or tune the function without that decorator"
            raise LaunchError(message, hint=hint)
        return super().tune(*args, tolerance=tolerance, **kwargs)

    def with_options(
        self, target: str | Chip | None = None, options: str | Sequence[str] | None = None
    ) -> Kernel:
        if options:
            hint = "give Triton's own to the launch, as in num_warps=8"
            raise CompileError("a Triton kernel takes none of our compiler's options", hint=hint)
        other = from_triton(self._function, target or self._chip)
        other._defaults = self._defaults
        return other

    def _preset(
        self, constants: Mapping[str, object], args: Sequence[object], kwargs: Mapping[str, object]
    ) -> Kernel:
        self._defaults = self._defaults | dict(constants)
        self._resolve(args, kwargs)
        return self

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the latest launch's machine code to a file that `gk.load` opens with no Triton."""
        job = self._job
        recipe = Recipe(job.source, job.language, [], "", {})
        saved.write(Contents([self._binary], recipe=recipe), checked_path(path))

    def _prepared(
        self,
        grid: object,
        args: Sequence[object],
        kwargs: Mapping[str, object],
        ours: Mapping[str, Any],
    ) -> Launch:
        """Has Triton compile the kernel and bind its arguments. Only an autotuner's trials run."""
        from gpukern.runtime.triton import driver

        if not callable(grid):
            grid, _ = from_blocks(grid, 1)
        launches: list[Launch] = []
        by_position = self._jit.arg_names[: len(args)]
        defaults = {name: each for name, each in self._defaults.items() if name not in by_position}
        named = {name: for_triton(value) for name, value in (defaults | dict(kwargs)).items()}
        with (
            driver.active(driver.Driver(self._chip, launches.append, _trial(ours))),
            driver.in_our_words(self._jit),
        ):
            self._function[grid](*map(for_triton, args), **named)
        self._latest = launches[-1].compiled
        return launches[-1]

    def _resolve(self, args: Sequence[object], kwargs: Mapping[str, object]) -> Call:
        launch = self._prepared(1, args, kwargs, {})
        return launch.compiled, launch.arguments, {}

    def _split(
        self, args: Sequence[object], kwargs: dict[str, Any]
    ) -> tuple[Launch, dict[str, Any]]:
        """The launch, and the keywords that are ours and not Triton's."""
        ours = {
            name: kwargs.pop(name)
            for name in _OUR_KEYWORDS
            if name in kwargs and name not in self._jit.arg_names
        }
        grid = kwargs.pop("global_size", None)
        if grid is None or any(kwargs.pop(name, None) for name in ("local_size", "global_offset")):
            hint = f"write {self.name}[grid](...); num_warps= sets the size of a group"
            raise LaunchError(
                f"'{self.name}' takes a grid of programs, and no other size", hint=hint
            )
        return self._prepared(grid, args, kwargs, ours), ours

    def __call__(self, /, *args: Any, **kwargs: Any) -> Run:
        """`global_size` counts Triton's programs. `kernel[grid](...)` is the usual spelling."""
        launch, ours = self._split(args, kwargs)
        return _configured(launch)(*launch.arguments, **ours)

    def debug(self, /, *args: Any, **kwargs: Any) -> Debugger:
        launch, ours = self._split(args, kwargs)
        return _configured(launch).debug(*launch.arguments, **ours)

    def __getitem__(self, configuration: object) -> Configured:
        """The grid is a tuple, or a function of the arguments by name, as in Triton."""
        return Configured(self, {"global_size": configuration})

    def __repr__(self) -> str:
        if self._is_built:
            return super().__repr__()
        return f"<Kernel {self.name} for {self.target}: compiled when it gets its arguments>"


def from_triton(function: Any, target: str | Chip = "gfx942") -> TritonKernel:
    """Run a `@triton.jit` function on NumPy arrays: `from_triton(add)[grid](x, y, BLOCK=256)`.

    The launch also takes our `check`, `ignore`, `engine` and `max_steps`, and gives a `Run`.
    """
    chip = _chip_for_triton(target)
    from triton.runtime import JITFunction

    inner = function
    while not isinstance(inner, JITFunction):
        if (inner := getattr(inner, "fn", None)) is None:
            hint = "decorate it with @triton.jit, with TRITON_INTERPRET unset"
            raise Error(f"from_triton takes a Triton kernel, not {describe(function)}", hint=hint)
    return TritonKernel(function, chip)


@contextmanager
def triton_device(
    target: str | Chip = "gfx942",
    check: bool = False,
    ignore: str | int | Collection[str | int] | None = None,
    engine: str = "auto",
    max_steps: int | None = None,
) -> Iterator[list[Run]]:
    """Inside this, Triton's kernels run on the emulator, with tensors on the CPU.

    It gives a list, which gets a `Run` for each launch. The keywords go to every launch.
    """
    chip = _chip_for_triton(target)
    from gpukern.runtime.triton import driver

    runs: list[Run] = []
    keywords = {"check": check, "ignore": ignore, "engine": engine, "max_steps": max_steps}

    def run(launch: Launch) -> None:
        runs.append(_configured(launch)(*launch.arguments, **keywords))

    with driver.active(driver.Driver(chip, run, _trial(keywords))):
        yield runs
