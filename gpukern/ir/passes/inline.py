"""Replaces each call by the body of its function."""

from __future__ import annotations

from gpukern.binary import Origin
from gpukern.diagnostics import Location
from gpukern.ir.model import Call, Kernel, Statement, walk
from gpukern.ir.patterns import RuleSet
from gpukern.ir.rewriter import Rewriter


def inline(kernel: Kernel, rules: RuleSet) -> Kernel:
    if not any(isinstance(statement, Call) for statement in walk(kernel.body)):
        return kernel
    return _Inliner(rules).kernel(kernel)


class _Inliner(Rewriter):
    call_site: Location | None = None

    def locate(self, statement: Statement) -> None:
        """A built-in function has no source that users know, so its code counts as the call's."""
        origin = statement.origin
        is_known = origin.location is not None
        self.builder.origin = origin if is_known else Origin(self.call_site, origin.il_index)

    def call(self, call: Call) -> None:
        outer, self.call_site = self.call_site, self.builder.origin.location
        self.define(call.function.params, self.values(call.args))
        self.define(call.results, self.body(call.function.body))
        self.call_site = outer
