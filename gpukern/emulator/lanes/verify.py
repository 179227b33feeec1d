"""Checks that lane IR is well formed. A failure is a bug in a lifter."""

from __future__ import annotations

from collections.abc import Iterator

from gpukern.emulator.lanes import ir
from gpukern.emulator.lanes.ir import Exit, Op, Type

# Arguments, then the result. T is any one type; F a float, N an integer or BOOL; M the wave's mask.
_SIGNATURES = {
    "T T T": (Op.ADD, Op.SUB, Op.MUL, Op.MIN, Op.MAX),
    "N N N": (Op.AND, Op.OR, Op.XOR, Op.SHL, Op.SHR),
    "N N": (Op.NOT,),
    "N U32": (Op.POPCOUNT,),
    "T T BOOL": (Op.EQ, Op.NE, Op.LT, Op.LE),
    "BOOL T T T": (Op.SELECT, Op.SHORT_CUT),
    "F F F": (Op.DIV,),
    "F F": (Op.SQRT, Op.NEG, Op.ABS, Op.FLOOR, Op.CEIL, Op.TRUNC, Op.RINT),
    "F32 F32": (Op.FLUSH,),
    "F32 F32 F32 F32": (Op.MAD,),
    "F F F I32 F": (Op.FMA,),
    "F I32 F": (Op.LDEXP,),
    "T other": (Op.CONVERT, Op.BITCAST),
    "U32 U32 U64": (Op.PACK,),
    "U64 U32": (Op.LOW, Op.HIGH),
    "F32 U32": (Op.TO_HALF,),
    "U32 F32": (Op.FROM_HALF,),
    "F32 F32 F32 U32": (Op.HALF_FMA,),
    "BOOL M": (Op.BALLOT,),
    "M BOOL": (Op.LANES,),
    "T U32 T": (Op.READ_LANE,),
}
_SIGNATURE = {op: text.split() for text, ops in _SIGNATURES.items() for op in ops}
_SUCCESSORS = {Exit.JUMP: 1, Exit.BRANCH: 2, Exit.BARRIER: 1, Exit.END: 0}
_SELECTORS = {Exit.BRANCH: Type.BOOL, Exit.INDIRECT: Type.U64}


def verify(function: ir.Function) -> None:
    for index, block in enumerate(function.blocks):
        for problem in _block_problems(function, block):
            raise AssertionError(f"lane IR of {function.name}, block{index}: {problem}")


def _block_problems(function: ir.Function, block: ir.Block) -> Iterator[str]:
    defined: set[ir.Value] = set()
    for statement in block.statements:
        if any(arg.number is None and arg not in defined for arg in statement.args):
            yield f"{statement} uses a value before its definition"
        if defined.intersection(statement.results):
            yield f"{statement} defines a value again"
        if not _is_well_typed(function, block, statement):
            yield f"{statement} is ill-typed"
        defined.update(statement.results)
    count = len(block.successors)
    if _SUCCESSORS.get(block.exit, count) != count:
        yield f"{block.exit.name} has {count} successors"
    if not all(0 < successor < len(function.blocks) for successor in block.successors):
        yield "a successor is the first block, or no block"
    selector = block.selector
    if (selector.type if selector else None) is not _SELECTORS.get(block.exit):
        yield f"{block.exit.name} has the wrong kind of selector"
    if selector and (selector.varying or (selector.number is None and selector not in defined)):
        yield "the selector is varying or undefined"


def _is_well_typed(function: ir.Function, block: ir.Block, statement: ir.Statement) -> bool:
    values = (*statement.args, *statement.results)
    match statement:
        case ir.Compute(op=op):
            resized = op is Op.BITCAST and values[0].type.width != values[1].type.width
            return not resized and _matches(_SIGNATURE[op], values, function.mask_type)
        case ir.Input(given=given):
            return given is ir.Given.LANE or block is function.blocks[0]
        case ir.Read(register=register) | ir.Write(register=register):
            return values[0].type is register.type and values[0].varying <= register.varying
        case ir.MemoryStatement(access=access):
            data = "U64" if access.element.width == 64 else "U32"
            signature = ["BOOL", "U32", "U32"] + [data] * (len(values) - 3)
            counted = isinstance(statement, ir.Atomic) or len(values) == 3 + access.count
            return counted and not values[1].varying and _matches(signature, values, Type.U64)
        case ir.Permute(order=order):
            return _matches(["U32"] * (2 if order else 3), values, function.mask_type)
        case ir.MatrixProduct(layout=layout):
            count = len(layout.a_places) * layout.run_length // function.wave_size
            signature = ["T"] * (layout.a_values + layout.b_values + 2 * count)
            return _matches(signature, values, function.mask_type)
        case ir.Note(lanes=lanes):
            return block.record is not None and (lanes > 1 or not values[0].varying)
        case ir.Check():
            return values[0].type is values[1].type is Type.BOOL
        case ir.Trap():
            return values[0].type is Type.BOOL and not values[0].varying
    return values[0].type is Type.U32 and not values[0].varying  # An index into registers.


def _matches(signature: list[str], values: tuple[ir.Value, ...], mask: Type) -> bool:
    bound = {"M": mask, **Type.__members__}
    return len(signature) == len(values) and all(
        bound.setdefault(name, value.type) is value.type
        and {"F": True, "N": False}.get(name, value.type.is_float) == value.type.is_float
        for name, value in zip(signature, values, strict=True)
    )
