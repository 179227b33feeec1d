"""A compiled kernel, to look at and to launch."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from itertools import combinations
from typing import Any, ClassVar

import numpy as np

from gpukern.compiler import Job
from gpukern.core.binary import Binary
from gpukern.core.chips import Chip
from gpukern.core.options import Options
from gpukern.isa import directives
from gpukern.isa.disassembly import Disassembly, Stats
from gpukern.runtime.arguments import SHARED_BYTES
from gpukern.runtime.checking import checks_for, is_checked
from gpukern.runtime.compiled import Compiled
from gpukern.runtime.debugging import CheckedLaunch, Debugger
from gpukern.runtime.displayed import Displayed
from gpukern.runtime.errors import Stopped, WrongUse
from gpukern.runtime.facts import summary
from gpukern.runtime.geometry import from_blocks
from gpukern.runtime.launch import Request, launch
from gpukern.runtime.matching import ANY_SIZE, usage
from gpukern.runtime.remarks import explain
from gpukern.runtime.run import Run
from gpukern.runtime.symbols import restoring
from gpukern.runtime.wrappers import as_numpy

Call = tuple[Compiled, Sequence[object], Mapping[str, object]]
"""The build to launch, and its arguments."""


class Kernel(Displayed):
    """One kernel, compiled for one chip. Call it to launch it."""

    _tuner: ClassVar[Callable[..., Any]]
    """Sweeps sit above the runtime, so `public.py` installs this."""

    def __init__(self, compiled: Compiled) -> None:
        self._built = compiled

    @property
    def _compiled(self) -> Compiled:
        return self._built

    @property
    def _is_built(self) -> bool:
        """A Python kernel is not, until it has had arguments."""
        return True

    @property
    def _job(self) -> Job:
        return self._compiled.job

    @property
    def _binary(self) -> Binary:
        return self._compiled.binary

    @property
    def _chip(self) -> Chip:
        return self._binary.chip

    @property
    def _options(self) -> Options:
        return self._job.options

    @property
    def _disassembly(self) -> Disassembly:
        return self._compiled.disassembly

    def _resolve(self, args: Sequence[object], kwargs: Mapping[str, object]) -> Call:
        """Whatever launches a kernel asks this first: a Python kernel has a build for each case."""
        if self._compiled.trusts_helpers:
            arrays = [each for each in (*args, *kwargs.values()) if isinstance(each, np.ndarray)]
            if any(np.may_share_memory(*pair) for pair in combinations(arrays, 2)):
                return self._compiled.for_overlap, args, kwargs
        return self._compiled, args, kwargs

    @property
    def _parameter_names(self) -> list[str]:
        return [each.name for each in self._binary.signature.explicit]

    def _usage(self, sizes: str = ANY_SIZE) -> str:
        return f"call it as {usage(self._binary.signature, sizes)}"

    @property
    def name(self) -> str:
        return self._binary.signature.name

    @property
    def target(self) -> str:
        """The chip's name."""
        return self._chip.name

    @property
    def card(self) -> str:
        """The name of the card whose figures the profile uses."""
        return self._chip.card.name

    @property
    def code(self) -> bytes:
        """The machine code."""
        return self._binary.code

    @property
    def il(self) -> str:
        """AMD IL that compiles to the same kernel."""
        return self._compiled.il

    @property
    def isa(self) -> str:
        """A listing, decoded from `code`. It compiles to the same kernel."""
        header = [f"; {usage(self._binary.signature)}", f"; target: {self._chip.label}"]
        header += [f"; options: {self._options}"] if self._options.words else []
        header += directives.write(self._binary)
        guards = "".join(f"{line}\n" for line in directives.guards(self._binary))
        return "\n".join([*header, self._disassembly.text]) + guards

    @property
    def stats(self) -> Stats:
        return self._disassembly.stats

    def explain(self) -> str:
        """Each wait for a store, spill, call and private array, with its cause and its cure."""
        return explain(self._binary)

    def passes(self) -> list[tuple[str, str]]:
        """The name of each pass that changed the program, with the SSA after it, to read."""
        return self._compiled.passes()

    def with_options(
        self, target: str | Chip | None = None, options: str | Sequence[str] | None = None
    ) -> Kernel:
        """The same source, compiled for another chip, or with these options in place of its own.

        What is left out stays as it is. This kernel does not change.
        """
        return Kernel(self._compiled.rebuilt(target, options))

    def __call__(
        self,
        /,
        *args: Any,
        global_size: int | tuple[int, ...] | None = None,
        local_size: int | tuple[int, ...] | None = None,
        global_offset: int | tuple[int, ...] | None = None,
        engine: str = "auto",
        check: bool = False,
        ignore: str | int | Collection[str | int] | None = None,
        max_steps: int | None = None,
        **kwargs: Any,
    ) -> Run:
        """Run the kernel on these arguments. Arrays are updated in place.

        Sizes are an int or a tuple of up to three, x first. With no `local_size`, any
        `global_size` works. `max_steps` overrides `gk.config.max_steps`, the runaway-loop limit.
        `engine` is "numpy", "native", or "auto" for whichever will be done sooner.
        `check=True` turns the sanitizer on: see `run.findings`. `ignore` silences it for these
        buffers, by name, and these lines, by number.
        """
        compiled, values, named = self._resolve(*_in_numpy(args, kwargs))
        checks = None
        if is_checked(check):
            marked, known = compiled.for_checking
            compiled = marked or compiled
            checks = checks_for(compiled.binary, ignore, known)
        request = Request(values, named, global_size, local_size, global_offset, engine, max_steps)
        try:
            return launch(compiled, request, checks)
        except KeyboardInterrupt as interrupt:
            raise Stopped(*interrupt.args) from None

    def _trial(self, /, *args: Any, **kwargs: Any) -> Run:
        """A launch that is not the user's own, and so leaves `__device__` variables unchanged."""
        with restoring(self._binary) if self._is_built else nullcontext():
            return self(*args, **kwargs)

    def __getitem__(self, configuration: object) -> Configured:
        """`kernel[grid, block](...)` launches `grid` groups of `block` work-items each.

        Each is an int or a tuple, x first. A third item is the bytes of `extern __shared__` memory.
        """
        if not isinstance(configuration, tuple) or len(configuration) not in (2, 3):
            hint = f"write {self.name}[grid, block](...), or [grid, block, shared_bytes]"
            raise WrongUse(
                f"'{self.name}' takes a grid and a block in its square brackets", hint=hint
            )
        grid, block, *shared = configuration
        keywords: dict[str, Any] = dict(
            zip(("global_size", "local_size"), from_blocks(grid, block), strict=True)
        )
        return Configured(self, keywords | ({SHARED_BYTES: shared[0]} if shared else {}))

    __iter__ = None  # Without this, `__getitem__` would make a kernel look like a sequence.

    def debug(
        self,
        /,
        *args: Any,
        global_size: int | tuple[int, ...] | None = None,
        local_size: int | tuple[int, ...] | None = None,
        global_offset: int | tuple[int, ...] | None = None,
        work_item: int | tuple[int, ...] | None = None,
        optimized: bool = False,
        check: bool = False,
        ignore: str | int | Collection[str | int] | None = None,
        max_steps: int | None = None,
        **kwargs: Any,
    ) -> Debugger:
        """Step through this launch, in the wave of `work_item`. The arrays do not change.

        The source is compiled again, so that its lines stay in order and its variables can be
        read. `optimized=True` steps through `code` itself, with no variables.
        With `check=True`, moves stop at the sanitizer's findings, but for those in `ignore`, and
        the default `work_item` is that of the gravest.
        """
        compiled, values, named = self._resolve(*_in_numpy(args, kwargs))
        request = Request(values, named, global_size, local_size, global_offset, "auto", max_steps)
        try:
            checked = CheckedLaunch.of(compiled, request, ignore) if is_checked(check) else None
            return Debugger(compiled, request, work_item, optimized, checked)
        except KeyboardInterrupt:
            raise Stopped(f"'{self.name}' was interrupted") from None

    def tune(self, /, *args: Any, tolerance: float | None = None, **kwargs: Any) -> Any:
        """Search the compiler's switches, unroll factors and group sizes, and give a `gk.Sweep`.

        It takes what a launch takes, and runs on copies of the arguments. A variant counts only if
        its results equal this kernel's. The winner is `best.compiled`, with `best.local_size`.
        With a relative `tolerance`, switches that change how floats round are tried too.
        """
        return self._tuner(self, args, kwargs, tolerance)

    def _preset(
        self, constants: Mapping[str, object], args: Sequence[object], kwargs: Mapping[str, object]
    ) -> Kernel:
        """This kernel, built for these arguments, of which `constants` can then be left out."""
        return self

    def __repr__(self) -> str:
        return f"<Kernel {summary(self._binary)}>"


def _in_numpy(
    args: Sequence[object], kwargs: Mapping[str, object]
) -> tuple[list[object], dict[str, object]]:
    return list(map(as_numpy, args)), {name: as_numpy(value) for name, value in kwargs.items()}


@dataclass(frozen=True, repr=False)
class Configured:
    """A kernel with its grid and block. Call it to launch the kernel."""

    kernel: Kernel
    keywords: dict[str, Any]

    def __call__(self, /, *args: Any, **kwargs: Any) -> Run:
        return self.kernel(*args, **self._with(kwargs))

    def debug(self, /, *args: Any, **kwargs: Any) -> Debugger:
        return self.kernel.debug(*args, **self._with(kwargs))

    def tune(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.kernel.tune(*args, **self._with(kwargs))

    def _with(self, given: dict[str, Any]) -> dict[str, Any]:
        for name in self.keywords.keys() & given:
            raise WrongUse(f"{name} is given in the square brackets already", hint="leave it out")
        return self.keywords | given

    def __repr__(self) -> str:
        return (
            f"<{self.kernel.name} with its grid and block: call it with the arguments to launch it>"
        )
