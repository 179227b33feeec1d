"""Keeps variables that have no value visible in the machine code, for the sanitizer.

Ordinarily they start as zero, which the optimiser then folds away. In a marked build each starts as
a word of its own after the arguments. The launch makes that zero too, but no pass can know it.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from functools import partial

from gpukern.core.binary import Space, Unset
from gpukern.core.chips import round_up
from gpukern.core.signature import Kind, Signature
from gpukern.il.model import COMPONENTS, Module
from gpukern.ir.builder import Builder
from gpukern.ir.construct.resources import Resources
from gpukern.ir.construct.usage import Cell, exposed_cells, is_output
from gpukern.ir.model import Access, Value

_ROOM_FOR_MORE = 512
"""For lengths and hidden arguments. Pointers of 64 bits may take as much again as the rest."""
_MOST_WORDS = 4096
_MOST_BYTES = 2048
"""A larger variable never gets into registers, and the sanitizer watches memory by itself."""
_UNNAMED = Unset("a variable", None)


@dataclass
class Marks:
    """A marked build of `module` fills in the other fields."""

    module: Module
    fills_memory: bool = True
    """Not in the debugger's build. Its arrays stay in memory, where unwritten parts must show."""
    offsets: dict[Unset, int] = field(default_factory=dict)
    """The offset of each variable's word in the argument buffer."""
    has_wave_barriers: bool = False

    def word(self, builder: Builder, resources: Resources, unset: Unset) -> Value:
        if unset not in self.offsets and len(self.offsets) >= _MOST_WORDS:
            unset = _UNNAMED
        next_free = _end_of_arguments(resources.signature) + 4 * len(self.offsets)
        return builder.argument(self.offsets.setdefault(unset, next_free))

    def start(self, builder: Builder, resources: Resources) -> dict[Cell, Value]:
        """Fills the private variables with their words, and gives those of the registers."""
        word = partial(self.word, builder, resources)
        for number, variable in enumerate(resources.variables if self.fills_memory else ()):
            if variable.space is Space.PRIVATE and variable.size <= _MOST_BYTES:
                value, size = word(Unset(variable.name, None)), math.gcd(4, variable.element_size)
                for offset in range(0, variable.size - size + 1, size):
                    address = builder.iadd(builder.variable(number), offset)
                    store = Access(Space.PRIVATE, (address,), size=size)
                    builder.access(store, [address, value], results=0)
        return {each: word(unset) for each, unset in _registers(resources.module).items()}


def _end_of_arguments(signature: Signature) -> int:
    ends = (p.offset + p.type.size * (p.kind is Kind.VALUE) for p in signature.parameters)
    return round_up(2 * max(ends, default=0) + _ROOM_FOR_MORE, 16)


def _registers(module: Module) -> dict[Cell, Unset]:
    """The registers that may be read before they are written, but for a front end's temporaries."""
    codes = [module.main, *(function.body for function in module.functions.values())]
    found = {}
    for each in sorted(set().union(*map(exposed_cells, codes))):
        number, component = divmod(each, len(COMPONENTS))
        if number in module.declared:
            found[each] = module.declared[number]
        elif not module.declared and not is_output(each):
            found[each] = Unset(f"r{number}.{COMPONENTS[component]}", None)
    return found
