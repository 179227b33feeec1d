"""A compiled kernel, to look at and to launch."""

from __future__ import annotations

from functools import cached_property
from typing import Any

from gpukern.binary import Binary
from gpukern.diagnostics import LaunchError
from gpukern.il.model import Module
from gpukern.il.printer import print_module
from gpukern.isa.disassembly import Disassembly, Stats, disassemble
from gpukern.options import Options
from gpukern.runtime.arguments import usage
from gpukern.runtime.launch import Request, Run, launch
from gpukern.views.explanation import explain
from gpukern.views.kernel import KernelView, kernel_html, summary


class Kernel:
    """One kernel, compiled for one chip. Call it to launch it."""

    def __init__(self, binary: Binary, module: Module, options: Options) -> None:
        self._binary, self._module, self._options = binary, module, options

    @property
    def name(self) -> str:
        return self._binary.signature.name

    @property
    def target(self) -> str:
        """The chip's name."""
        return self._binary.chip.name

    @property
    def code(self) -> bytes:
        """The machine code."""
        return self._binary.code

    @cached_property
    def il(self) -> str:
        """AMD IL that compiles to the same kernel."""
        return print_module(self._module)

    @cached_property
    def isa(self) -> str:
        """A listing in AMD's style, decoded from `code`."""
        header = [f"; {usage(self._binary.signature)}", f"; target: {self.target}"]
        header += [f"; options: {self._options}"] if self._options.words else []
        return "\n".join([*header, self._disassembly.text])

    @property
    def stats(self) -> Stats:
        return self._disassembly.stats

    def explain(self) -> str:
        """Each wait for a store, spill, call and private array, with its cause and its cure."""
        return explain(self._binary, self._disassembly)

    @cached_property
    def _disassembly(self) -> Disassembly:
        return disassemble(self._binary)

    def __call__(
        self,
        /,
        *args: Any,
        global_size: int | tuple[int, ...] | None = None,
        local_size: int | tuple[int, ...] | None = None,
        global_offset: int | tuple[int, ...] | None = None,
        engine: str = "auto",
        check: bool = False,
        max_steps: int | None = None,
        **kwargs: Any,
    ) -> Run:
        """Run the kernel on these arguments. Arrays are updated in place.

        Sizes are an int or a tuple of up to three, x first. With no `local_size`, any
        `global_size` works. `max_steps` overrides `gk.config.max_steps`, the runaway-loop limit.
        `engine` is "numpy", "native", or "auto" for whichever will be done sooner.
        """
        if check:
            hint = "every access is bounds-checked without it"
            raise LaunchError("check=True is not supported: there is no sanitizer", hint=hint)
        request = Request(args, kwargs, global_size, local_size, global_offset, engine, max_steps)
        try:
            return launch(self._binary, request)
        except KeyboardInterrupt as interrupt:
            raise interrupt.with_traceback(None) from None  # Where the emulator was is no help.

    def _view(self) -> KernelView:
        return KernelView(self._binary, self._disassembly, self.il, str(self._options))

    def __repr__(self) -> str:
        return f"<Kernel {summary(self._binary, self.stats)}>"

    def _repr_html_(self) -> str:
        return kernel_html([self._view()])
