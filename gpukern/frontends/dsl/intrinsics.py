"""The names of `language` that reach the chip: ids, barriers, images, built-ins and inline IL."""

from __future__ import annotations

from functools import partial

from gpukern.core.abi import Geometry
from gpukern.core.diagnostics import CompileError, Diagnostic, SourceFile, did_you_mean
from gpukern.core.guards import Rule
from gpukern.core.images import Sampler
from gpukern.frontends.dsl import language, numbers, vectors
from gpukern.frontends.dsl.context import Context
from gpukern.frontends.dsl.registry import compiles
from gpukern.frontends.dsl.values import NONE, Known, Live, Value, describe, known_integer
from gpukern.frontends.library import library_for
from gpukern.frontends.typed import build, tree
from gpukern.frontends.typed.tree import Expression, Query
from gpukern.frontends.typed.types import FLOAT, INT, SAMPLER, UINT, VOID, Image, Number
from gpukern.il import model as il
from gpukern.il.opcodes import Form
from gpukern.il.parser import parse
from gpukern.il.validator import Jumps, is_call, jump_of, registers_read, validate

_X, _F32 = Known(0), Known(language.f32)
_CHANNELS = 4
_IS_DIMENSION = Rule.of("0 <= x0 < 3", "asks for dimension {0}", "they are 0, 1 and 2", "x0")


def _ids_fit(axis: int) -> Rule:
    words = (Geometry.GLOBAL_OFFSET + 4 * axis, Geometry.GLOBAL_SIZE + 4 * axis)
    end = " + ".join(f"geometry({offset})" for offset in words)
    message = "is in a launch whose ids reach {0}, which overflows a Python int's 32 bits"
    return Rule.of(f"{end} <= {INT.maximum}", message, "launch in two dimensions", end)


def _query(query: Query, cx: Context, dimension: Value = _X) -> Value:
    number = cx.held(numbers.exact(cx, numbers.integer(cx, dimension, "a dimension")))
    if known_integer(dimension) not in (None, 0, 1, 2):
        raise cx.error(f"there is no dimension {known_integer(dimension)}", "they are 0, 1 and 2")
    cx.guard(_IS_DIMENSION, number)
    axes = [each for each in (0, 1, 2) if known_integer(dimension) in (each, None)]
    for axis in axes if query in (Query.GLOBAL_ID, Query.GLOBAL_SIZE) else ():
        cx.guard(_ids_fit(axis))
    fixed = cx.unit.group_size if query is Query.LOCAL_SIZE else None
    item = tree.WorkItem(INT, cx.at, query, numbers.cast(cx, number, UINT))
    most = max(fixed[each] for each in axes) if fixed else None
    return Live(item, is_weak=True, is_natural=True, most=most)


for _each in Query:
    if hasattr(language, _each.name.lower()):
        compiles(getattr(language, _each.name.lower()))(partial(_query, _each))


@compiles(language.barrier)
def _barrier(cx: Context) -> Value:
    cx.run(tree.Fence(VOID, cx.at, ("threads", "lds", "memory")))
    cx.unit.history.barrier()
    return NONE


def _image(cx: Context, value: Value) -> Expression:
    if not (isinstance(value, Live) and isinstance(value.type, Image)):
        hint = "pass gk.Image(array) as an argument of the kernel"
        raise cx.error(f"expected an image, but this is {describe(value)}", hint)
    return value.expression


def _sampler(cx: Context, value: Value) -> Expression:
    if isinstance(value, Known) and isinstance(value.value, Sampler):
        return build.sampler(value.value, cx.at)
    if not (isinstance(value, Live) and value.type == SAMPLER):
        raise cx.error(f"expected a sampler, but this is {describe(value)}", "use gk.Sampler(...)")
    return value.expression


def _pixel(cx: Context, x: Value, y: Value) -> Expression:
    place = [numbers.integer(cx, each, "a coordinate with no sampler") for each in (x, y)]
    return vectors.make(cx, INT.with_lanes(2), place, numbers.fitted).expression


@compiles(language.read_image)
def _read_image(
    cx: Context, image: Value, x: Value, y: Value, sampler: Value = NONE, dtype: Value = _F32
) -> Value:
    type = numbers.type_of(cx, dtype)
    if type not in (FLOAT, INT, UINT):
        raise cx.error("a texel's dtype is gk.f32, gk.i32 or gk.u32", "convert it afterwards")
    if isinstance(sampler, Known) and sampler.value is None:
        state, place = None, _pixel(cx, x, y)
    else:
        state = _sampler(cx, sampler)
        place = vectors.make(cx, FLOAT.with_lanes(2), [x, y]).expression
    texel = tree.ReadImage(type.with_lanes(_CHANNELS), cx.at, _image(cx, image), state, place)
    return Live(cx.copy(texel))


@compiles(language.write_image)
def _write_image(cx: Context, image: Value, x: Value, y: Value, texel: Value) -> Value:
    given = numbers.lift(cx, texel).number
    element = FLOAT if given.is_float else INT if given.is_signed else UINT
    words = numbers.convert(cx, texel, element.with_lanes(_CHANNELS))
    cx.run(tree.WriteImage(VOID, cx.at, _image(cx, image), _pixel(cx, x, y), words))
    return NONE


def _text(cx: Context, value: Value, what: str) -> str:
    if not (isinstance(value, Known) and isinstance(value.value, str)):
        raise cx.error(f"the first argument must be {what}", "pass a constant string")
    return value.value


@compiles(language.builtin)
def _builtin(cx: Context, name: Value, *arguments: Value) -> Value:
    """Python numbers take the type of the other arguments, where they can."""
    text, lifted = _text(cx, name, "a function's name"), [numbers.exact(cx, a) for a in arguments]
    typed = next((each.number.element for each in lifted if not each.is_weak), None)
    operands = [
        numbers.convert(cx, given, typed)
        if typed and each.is_weak and numbers.rank(typed) == numbers.rank(each.number)
        else each.expression
        for given, each in zip(arguments, lifted, strict=True)
    ]
    library = library_for(cx.unit.pointer_bits)
    call = None if text.startswith("__") else library.call(text, operands, cx.at, cx.unit.options)
    if call is None:
        hint = did_you_mean(text, library.names(), "docs/opencl.md lists them")
        raise cx.error(f"OpenCL C has no function '{text}'", hint)
    if call.type == VOID:
        cx.run(call)
        return NONE
    return Live(cx.copy(call))


@compiles(language.inline_il)
def _inline_il(cx: Context, text: Value, dtype: Value, *arguments: Value) -> Value:
    module, type = _parse(cx, _text(cx, text, "IL text")), numbers.type_of(cx, dtype)
    operands = [numbers.lift(cx, each) for each in arguments]
    operands = [
        Live(numbers.wrapped(cx, given, _word_for(each))) if each.is_weak else each
        for given, each in zip(arguments, operands, strict=True)
    ]
    if type.bits < 32 or any(_words(each) > 4 for each in (type, *(o.number for o in operands))):
        hint = "a register holds four words; give the result 32-bit or 64-bit lanes"
        raise cx.error("this type does not suit an IL register", hint)
    code = tree.Assembly(type, cx.at, module, tuple(each.expression for each in operands))
    return Live(cx.copy(code))


def _word_for(number: Live) -> Number:
    return FLOAT if number.number.is_float else UINT


def _words(type: Number) -> int:
    return type.lanes * type.words_per_lane


def _parse(cx: Context, text: str) -> il.Module:
    try:
        module, _ = parse(SourceFile("<inline IL>", f"il_cs_2_0\n{text}"))
        for instruction in module.instructions():
            _check_instruction(instruction)
        validate(module)
    except CompileError as error:
        first = error.diagnostics[0]
        note = Diagnostic("in this line of the IL", first.location, severity="note")
        at_the_call = Diagnostic(first.message, cx.at, first.hint, notes=(note,))
        raise CompileError.of([at_the_call]) from None
    return module


def _check_instruction(instruction: il.Instruction) -> None:
    operands = filter(None, (instruction.destination, *registers_read(instruction)))
    files = {each.register.file for each in operands} - il.COMPUTE_ONLY
    leaves = is_call(instruction) or jump_of(instruction) is Jumps.RETURN
    is_memory = instruction.opcode.form in (Form.MEMORY, Form.IMAGE)
    if leaves or is_memory or files - {il.File.TEMP, il.File.LITERAL}:
        hint = "it works on r# and l#; load and store in Python, and pass the values"
        message = "inline IL cannot touch memory, call or return"
        raise CompileError(message, instruction.location, hint)
