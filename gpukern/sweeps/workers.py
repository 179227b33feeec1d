"""Runs trials here, or on an executor. Either way their outcomes come in order."""

from __future__ import annotations

import pickle
from collections import deque
from collections.abc import Generator, Iterable
from concurrent.futures import CancelledError, Executor, Future
from typing import Any

from gpukern.core.diagnostics import Error
from gpukern.runtime import pickling
from gpukern.runtime.dtypes import describe
from gpukern.sweeps.trial import Outcome, Trial

_BYTES_UNDER_WAY = 1 << 30
_TRIALS_UNDER_WAY = 1000
"""The most trials in flight. Each has its own copy of the arguments, and of the results."""


def executor_of(given: Any) -> Executor | None:
    if callable(getattr(given, "get_executor", None)) and not isinstance(given, type):
        # Dask's client. Unless told, it would answer a repeated task from its memory.
        given = given.get_executor(pure=False)
    if given is None or isinstance(given, Executor):
        return given
    hint = "pass a concurrent.futures.Executor, such as ProcessPoolExecutor(), or a Dask Client"
    raise Error(f"executor cannot be {describe(given)}", hint=hint)


def outcomes(trials: Iterable[Trial | Outcome], executor: Executor | None) -> Generator[Outcome]:
    """An outcome among the trials is a variant that has already failed."""
    if executor is None:
        yield from (each.run() if isinstance(each, Trial) else each for each in trials)
        return
    pending: deque[Future[Outcome] | Outcome] = deque()
    try:
        for trial in trials:
            if isinstance(trial, Outcome):
                pending.append(trial)
                continue
            pending.append(_submitted(trial, executor))
            room = min(_TRIALS_UNDER_WAY, _BYTES_UNDER_WAY // max(1, trial.arguments.nbytes))
            while len(pending) > max(2, room):
                yield _next_outcome(pending)
        while pending:
            yield _next_outcome(pending)
    finally:
        for each in pending:
            if isinstance(each, Future):
                each.cancel()


def _submitted(trial: Trial, executor: Executor) -> Future[Outcome] | Outcome:
    packed = _packed(trial)
    try:
        return executor.submit(run_packed, packed)
    except Exception as error:
        return _lost(error)


def _next_outcome(pending: deque[Future[Outcome] | Outcome]) -> Outcome:
    """The future stays pending until it is done, so that Ctrl-C cancels it too."""
    first = pending[0]
    try:
        outcome = first.result() if isinstance(first, Future) else first
    except (Exception, CancelledError) as error:
        outcome = _lost(error)
    pending.popleft()
    return outcome


def _lost(error: BaseException) -> Outcome:
    message = f"the executor could not run this variant: {type(error).__name__}: {error}"
    hint = "its workers must be running, and have the same releases of Python and gpukern"
    return Outcome(error=str(Error(message, hint=hint)))


def _packed(trial: Trial) -> bytes:
    try:
        return pickling.dumps(trial)
    except Exception as error:
        hint = "a Python kernel takes along all that it names; or leave out executor="
        raise Error(f"cannot send this sweep to a worker: {error}", hint=hint) from None


def run_packed(packed: bytes) -> Outcome:
    trial: Trial = pickle.loads(packed)
    return trial.run()
