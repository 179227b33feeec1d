"""Compiles LLVM IR for this host and loads it. It imports llvmlite only when asked to."""

from __future__ import annotations

import ctypes
import hashlib
import itertools
import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from dataclasses import dataclass
from functools import cache, lru_cache, partial
from importlib import import_module
from typing import Any

from gpukern.emulator.engines.native import llvm_bugs
from gpukern.emulator.engines.native.plan import Processor
from gpukern.host import cache as disk
from gpukern.host.browser import IN_BROWSER

_PASSES = {
    "sroa": "sroa",
    "instruction_combine": "instruction_combining",
    "simplify_cfg": "cfg_simplification",
}
"""Each pass's name in LLVM's new pass manager, and in the old one, which llvmlite 0.44 needs."""
_OPTIMISATION = 2
_CODE_MODEL = {"reloc": "pic", "codemodel": "small", "jit": True}
_POLL_SECONDS = 0.05
_X86_REGISTER_BYTES = {"+avx512f": 32 * 64, "+avx2": 16 * 32}
_lock, _host_lock = threading.Lock(), threading.Lock()
_serial_numbers = itertools.count()


class Unavailable(Exception):
    """Native code cannot be made or run here. The message says why."""


@dataclass(frozen=True)
class Routine:
    call: Callable[[int], int]
    """Takes an address. It releases the GIL."""
    library: object
    """Keeps the code in memory."""


def _processor(triple: str, features: set[str]) -> Processor:
    if not triple.startswith("x86_64"):
        is_arm = triple.startswith(("aarch64", "arm64"))
        return Processor(32 * 16, has_mxcsr=False, has_fma=True, converts_halves=is_arm)
    sizes = (size for feature, size in _X86_REGISTER_BYTES.items() if feature in features)
    flags = (f"+{name}" in features for name in ("fma", "f16c", "avx", "avx512bw"))
    return Processor(next(sizes, 16 * 16), True, *flags)


class Host:
    def __init__(self) -> None:
        self.llvm: Any = import_module("llvmlite.binding")
        llvm = self.llvm
        self._is_llvm_15 = llvm.llvm_version_info[0] == 15
        """Whether this is llvmlite 0.44, which Colab pins."""
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        llvm.initialize_native_asmparser()
        llvm.check_jit_execution()
        triple, cpu = llvm.get_process_triple(), llvm.get_host_cpu_name()
        features = llvm.get_host_cpu_features().flatten()
        if triple.startswith("x86_64"):  # It would clear the vectors that a helper has kept.
            features += ",-vzeroupper"
        self.processor = _processor(triple, set(features.split(",")))
        recipe = (_PASSES, _OPTIMISATION, llvm_bugs.MERGING_TERNARY_LOGIC.pattern)
        self.identity = repr((llvm.llvm_version_info, triple, cpu, features, recipe))
        narrow = features + ",-avx512f" * ("+avx512f" in features)
        target = llvm.Target.from_triple(triple)
        machine = partial(target.create_target_machine, cpu, opt=_OPTIMISATION, **_CODE_MODEL)
        self.machine, self.quick_machine = machine(features), machine(narrow, opt=0)
        self.without_avx512 = machine(narrow) if "+avx512f" in features else None
        self.linker = llvm.create_lljit_compiler(suppress_errors=True)

    def object_code(self, text: str, is_quick: bool = False) -> bytes:
        """Quick code takes a third of the time to make, and several times as long to run."""
        if is_quick:
            return self._object_code(text, self.quick_machine)
        code = self._object_code(text, self.machine)
        if self.without_avx512 and llvm_bugs.MERGING_TERNARY_LOGIC.search(code):
            return self._object_code(text, self.without_avx512)
        return code

    def _object_code(self, text: str, machine: Any) -> bytes:
        # A context of its own takes its types and constants with it.
        with self._new_context() as context, self.llvm.parse_assembly(text, context) as module:
            module.triple, module.data_layout = machine.triple, str(machine.target_data)
            module.verify()
            self._optimise(module, machine)
            return bytes(machine.emit_object(module))

    def _new_context(self) -> Any:
        if self._is_llvm_15:  # It has opaque pointers only on request, and Numba needs typed ones.
            return self.llvm.ContextRef(self.llvm.ffi.lib.LLVMPY_ContextCreate(True))
        return self.llvm.create_context()

    def _optimise(self, module: Any, machine: Any) -> None:
        llvm = self.llvm
        if self._is_llvm_15:
            with llvm.create_module_pass_manager() as passes:
                machine.add_analysis_passes(passes)
                for name in _PASSES.values():
                    getattr(passes, f"add_{name}_pass")()
                passes.run(module)
            return
        builder = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options())
        with builder, llvm.create_new_module_pass_manager() as passes:
            for name in _PASSES:
                getattr(passes, f"add_{name}_pass")()
            passes.run(module, builder)

    def link(self, code: bytes, entry: str) -> Routine:
        builder = self.llvm.JITLibraryBuilder().add_object_img(code).add_current_process()
        library = builder.export_symbol(entry).link(self.linker, f"k{next(_serial_numbers)}")
        return Routine(ctypes.CFUNCTYPE(ctypes.c_uint32, ctypes.c_void_p)(library[entry]), library)


@cache
def _host_or_reason() -> Host | str:
    if IN_BROWSER:
        return "a browser cannot run native code"
    try:
        return Host()
    except (ImportError, OSError, RuntimeError, AttributeError) as error:
        return f"llvmlite cannot be loaded: {error}"


def host() -> Host:
    with _host_lock:
        found = _host_or_reason()
    if isinstance(found, str):
        raise Unavailable(found)
    return found


def is_available() -> bool:
    with _host_lock:
        return isinstance(_host_or_reason(), Host)


@lru_cache(maxsize=32)
def compiled(text: str, entry: str, is_quick: bool = False) -> Routine:
    """The key on disk covers the whole text, so no change to the generator can meet stale code."""
    return _interruptibly(partial(_compile, host(), text, entry, is_quick))


def _compile(machine: Host, text: str, entry: str, is_quick: bool) -> Routine:
    key = hashlib.sha256((machine.identity + "quick" * is_quick + text).encode()).hexdigest()
    with _lock:
        try:
            code = disk.fetch("native", key)
            if code is None:
                code = machine.object_code(text, is_quick)
                disk.keep("native", key, code)
            return machine.link(code, entry)
        except RuntimeError as error:
            raise Unavailable(f"LLVM cannot compile or load this kernel: {error}") from error


def _interruptibly(work: Callable[[], Routine]) -> Routine:
    """Python takes no interrupt inside a call of LLVM, so another thread makes those."""
    outcome: Future[Routine] = Future()

    def settle() -> None:
        try:
            outcome.set_result(work())
        except BaseException as error:
            outcome.set_exception(error)

    try:
        # No daemon: LLVM must not be at work when the interpreter shuts down.
        threading.Thread(target=settle, daemon=False).start()
    except RuntimeError:
        return work()
    while not outcome.done():
        wait([outcome], _POLL_SECONDS)  # On Windows, a wait with no end cannot be interrupted.
    return outcome.result()
