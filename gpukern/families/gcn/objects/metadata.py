"""A kernel's record in a code object's metadata: its arguments and the limits on its groups."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from gpukern.core.abi import Hidden, HiddenArgument
from gpukern.core.diagnostics import Error
from gpukern.core.signature import DataType, Kind, Parameter, Signature

Record = dict[str, Any]
_POINTERS = {
    "global": Kind.GLOBAL,
    "generic": Kind.GLOBAL,
    "constant": Kind.CONSTANT,
    "local": Kind.LOCAL,
}
_PLAIN_ARGUMENTS = ("by_value", "global_buffer", "dynamic_shared_pointer")
_HIDDEN = {f"hidden_{each.value}": each for each in Hidden}
_VERSION_5 = [1, 2]


def signature(kernel: Record) -> Signature:
    arguments = enumerate(kernel.get(".args", []))
    parameters: list[Parameter] = []
    for each in (_parameter(n, each) for n, each in arguments if not _is_hidden(each)):
        last = parameters[-1] if parameters else each
        longer, strided = (
            replace(last, dimensions=last.dimensions + 1),
            replace(last, is_strided=True),
        )
        if (
            last.kind is not Kind.VALUE
            and each.name == longer.layout_names[-1]
            and not last.is_strided
        ):
            parameters[-1] = longer
        elif last.dimensions and each.name in strided.layout_names:
            parameters[-1] = strided
        else:
            parameters.append(each)
    group_size = kernel.get(".reqd_workgroup_size")
    return Signature(str(kernel[".name"]), tuple(parameters), group_size and tuple(group_size))


def _parameter(number: int, argument: Record) -> Parameter:
    name, kind = str(argument.get(".name", f"arg{number}")), argument[".value_kind"]
    if kind not in _PLAIN_ARGUMENTS:
        problem = f"its argument '{name}' is of the kind {kind}"
        raise Error(f"{problem}, which only our own kernels can take")
    size = int(argument[".size"])
    type_ = DataType.named(argument.get(".type_name", "").removesuffix("*"))
    if kind == "by_value":
        space, type_ = Kind.VALUE, type_ if type_ and type_.size == size else DataType.opaque(size)
    else:
        space = _POINTERS[argument.get(".address_space", "global")]
    return Parameter(
        name,
        space,
        type_ or DataType.of("void"),
        int(argument[".offset"]),
        const=bool(argument.get(".is_const")),
        restrict=bool(argument.get(".is_restrict")),
        alignment=int(argument.get(".pointee_align", 0)),
    )


def written(kernel: Record, signature: Signature) -> frozenset[str]:
    arguments = kernel.get(".args", [])
    only_read = {each[".offset"] for each in arguments if each.get(".actual_access") == "read_only"}
    pointers = (each for each in signature.parameters if each.kind is Kind.GLOBAL)
    return frozenset(p.name for p in pointers if not p.const and p.offset not in only_read)


def max_group_size(kernel: Record) -> int | None:
    size = kernel.get(".max_flat_workgroup_size")
    return int(size) if size else None


def _is_hidden(argument: Record) -> bool:
    return bool(argument[".value_kind"].startswith("hidden"))


def hidden_arguments(kernel: Record) -> tuple[HiddenArgument, ...]:
    found = []
    for argument in filter(_is_hidden, kernel.get(".args", [])):
        kind = argument[".value_kind"]
        if kind == "hidden_printf_buffer":
            raise Error("it uses OpenCL's printf, which only our own kernels can", hint="remove it")
        if kind in _HIDDEN:
            found.append(HiddenArgument(_HIDDEN[kind], int(argument[".offset"])))
        elif kind != "hidden_none":
            raise Error(f"it takes {kind}, which no launch gives")
    return tuple(found)


def first_hidden_offset(kernel: Record) -> int | None:
    hidden = filter(_is_hidden, kernel.get(".args", []))
    return next((int(each[".offset"]) for each in hidden), None)


def may_be_for_libclc(metadata: Record) -> bool:
    """Up to version 4, libclc gives the hidden arguments a meaning that the metadata does not."""
    return bool(metadata.get("amdhsa.version", []) < _VERSION_5)
