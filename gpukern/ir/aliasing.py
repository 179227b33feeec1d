"""Which accesses can touch the same bytes."""

from __future__ import annotations

from collections.abc import Iterable

from gpukern.core.binary import Space, Variable
from gpukern.core.signature import Kind, Signature
from gpukern.ir import ops
from gpukern.ir.model import (
    Access,
    Body,
    Export,
    Fence,
    Invoke,
    Kernel,
    Loop,
    Statement,
    Target,
    defines,
    walk,
)

_NEVER_WRITTEN = (Kind.CONSTANT, Kind.CONSTANT_BUFFER, Kind.IMAGE)


def is_exclusive(signature: Signature, target: Target) -> bool:
    """Whether what is written through anything else cannot be this target's memory."""
    if isinstance(target, Variable):
        return True
    parameter = signature.parameters[target]
    return parameter.restrict or parameter.kind in (Kind.LOCAL, *_NEVER_WRITTEN)


def may_share(signature: Signature, a: Access, b: Access) -> bool:
    """Whether the two can reach the same buffer or variable, from any two work-items."""
    if a.space is not b.space:
        return False
    if a.promise and b.promise and a.promise.call == b.promise.call and a.promise != b.promise:
        return False
    if a.targets is None or b.targets is None:
        return not any(_is_constant(signature, each) for each in (a, b))
    if a.targets & b.targets:
        return True
    return not any(all(is_exclusive(signature, t) for t in each) for each in (a.targets, b.targets))


def _is_constant(signature: Signature, access: Access) -> bool:
    return access.targets is not None and all(
        target.space is Space.GLOBAL
        if isinstance(target, Variable)
        else signature.parameters[target].kind in _NEVER_WRITTEN
        for target in access.targets
    )


def may_overlap(signature: Signature, a: Access, b: Access) -> bool:
    """Whether the order of two accesses by one work-item can matter, if one of them writes."""
    if not may_share(signature, a, b):
        return False
    # In LDS, lanes of a wave hand each other data with no barrier, and expect program order.
    # Then only an address that all lanes share tells the two apart.
    is_exact = a.space is not Space.LOCAL or a.address.op is ops.VARIABLE
    # An address may count from the start of its resource or, with 64-bit pointers, of its target.
    has_one_base = a.resource == b.resource and a.targets == b.targets
    if a.address is b.address and has_one_base and is_exact:
        return a.offset < b.offset + b.length and b.offset < a.offset + a.length
    return True


def clobbers(signature: Signature, statement: Statement, load: Access) -> bool:
    """Whether a load may give something else after the statement than before it."""
    if isinstance(statement, Fence):
        return load.space in statement.spaces and not _is_constant(signature, load)
    if not isinstance(statement, Access) or not statement.writes:
        return False
    # An atomic is how work-items tell each other that data is ready, anywhere in its space.
    if statement.atomic and statement.results:
        return statement.space is load.space and not _is_constant(signature, load)
    return may_overlap(signature, statement, load)


def must_keep_order(signature: Signature, first: Access, second: Access) -> bool:
    if first.volatile and second.volatile:
        return True
    if (first.atomic or second.atomic) and (first.writes and second.writes):
        return first.space is second.space
    return clobbers(signature, first, second) or clobbers(signature, second, first)


def distinct_writers(statements: Iterable[Statement]) -> list[Access]:
    """One write for each set of targets: enough for `may_share`, and quick to go through."""
    writes = (each for each in statements if isinstance(each, Access) and each.writes)
    return list({(each.space, each.targets, each.promise): each for each in writes}.values())


def steady_loads(kernel: Kernel) -> set[Access]:
    """The loads of global memory that nothing in the launch can change."""
    writers = distinct_writers(walk(kernel.body))
    return {
        load
        for load in walk(kernel.body)
        if isinstance(load, Access) and load.space is Space.GLOBAL
        if not (load.writes or load.volatile)
        if not any(may_share(kernel.signature, writer, load) for writer in writers)
    }


def early_loads(kernel: Kernel) -> set[Access]:
    """The loads of global memory that come before every store that could change them.

    After an atomic or a volatile access, a store further on may be another wave's earlier one.
    """
    found: set[Access] = set()
    writers: list[Access] = []
    for statement in walk(Body(kernel.body.statements[len(defines(kernel.body)) :])):
        earlier = list(walk(statement.body)) if isinstance(statement, Loop) else [statement]
        if any(map(_may_synchronise, earlier)):
            break
        if more := distinct_writers(earlier):
            writers = distinct_writers(writers + more)
        elif (
            isinstance(statement, Access)
            and statement.space is Space.GLOBAL
            and not any(may_share(kernel.signature, writer, statement) for writer in writers)
        ):
            found.add(statement)
    return found


def _may_synchronise(statement: Statement) -> bool:
    if isinstance(statement, Access):
        return not statement.is_plain
    return isinstance(statement, Invoke)


def written_parameters(kernel: Kernel) -> frozenset[str]:
    parameters = kernel.signature.parameters
    exports = (each for each in kernel.body.statements if isinstance(each, Export))
    written = {parameters[each.output].name for each in exports}
    for writer in distinct_writers(walk(kernel.body)):
        if writer.space is not Space.GLOBAL:
            continue
        if writer.targets is None:
            written.update(p.name for p in parameters if p.kind is Kind.GLOBAL and not p.const)
        else:
            written.update(parameters[t].name for t in writer.targets if isinstance(t, int))
    return frozenset(written)
