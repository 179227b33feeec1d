"""Colours source text, IL and machine code."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import lru_cache
from html import escape

from gpukern.core.diagnostics import SourceFile
from gpukern.views.markup import Html, tag

_OPCODE = re.compile(r"\b(?!label_|function_)[A-Za-z_]\w+")
_NUMBER = re.compile(r"(?<![\w\[:.(#-])-?(?:0x[0-9a-fA-F]+|\d[\d.]*(?:e[-+]\d+)?[fh]?)(?![\w:.])")
_LONGEST_LINE = 240
_MOST_COLOURED = 2000
"""Lines of source. Pygments takes a second for every few thousand."""
_LEXERS = {
    "opencl": "c",
    "python": "python",
    "numba": "python",
    "cuda": "cuda",
    "hip": "cuda",
    "triton": "python",
}
"""Pygments' name for each language."""
_OPENCL_WORDS = re.compile(
    r"(__)?(kernel|global|local|constant|private|read_only|write_only)|image2d_t|sampler_t"
    r"|(u?(char|short|int|long)|half|float|double)(2|3|4|8|16)?"
)


def assembly(code: str, meaning: str = "") -> Html:
    """A line of IL or ISA. `meaning` explains its opcode."""
    if " :: " in code.partition(";")[0]:  # Each half of a dual instruction has an opcode.
        first, _, second = code[:_LONGEST_LINE].partition(" :: ")
        return Html(f"{assembly(first, meaning)} :: {assembly(second)}")
    code, semicolon, comment = code[:_LONGEST_LINE].partition(";")
    remark = tag("span.c", semicolon + comment) if semicolon else ""
    opcode = _OPCODE.search(code)
    if opcode is None:
        return Html(escape(code) + remark)
    operands = _NUMBER.sub(r"<i>\g<0></i>", escape(code[opcode.end() :], quote=False))
    return Html(f"{escape(code[: opcode.start()])}{_opcode(opcode[0], meaning)}{operands}{remark}")


@lru_cache(maxsize=2048)
def _opcode(name: str, meaning: str) -> Html:
    return tag("b", name, title=meaning or None)


def lines_of(file: SourceFile, numbers: range, language: str) -> list[Html]:
    lines = [file.line(number) for number in numbers]
    if language in _LEXERS:
        return source(lines, language)
    return list(map(assembly, lines))


def source(lines: Sequence[str], language: str) -> list[Html]:
    """Consecutive lines in one of the languages of `_LEXERS`."""
    from pygments import lexers, token  # Only a notebook needs Pygments.

    kinds = {token.Comment: "span.c", token.Keyword: "b", token.Literal: "i"}
    lexer = lexers.get_lexer_by_name(_LEXERS[language], stripnl=False)
    result = [""]
    text = "\n".join(
        line.expandtabs(4).rstrip()[:_LONGEST_LINE].replace("\r", " ")
        for line in lines[:_MOST_COLOURED]
    )
    for type_, word in lexer.get_tokens(text + "\n"):
        kind = next((kinds[each] for each in reversed(type_.split()) if each in kinds), "")
        if language == "opencl" and _OPENCL_WORDS.fullmatch(word):
            kind = "b"
        parts = [tag(kind, part) if kind and part else escape(part) for part in word.split("\n")]
        result[-1] += parts[0]
        result += parts[1:]
    plain = (escape(line[:_LONGEST_LINE]) for line in lines[_MOST_COLOURED:])
    return list(map(Html, [*result[: min(len(lines), _MOST_COLOURED)], *plain]))
