"""Cuts text into preprocessing tokens, line by line, keeping each one's exact place."""

from __future__ import annotations

import re
import unicodedata
from bisect import bisect_left, bisect_right
from dataclasses import dataclass, replace

from gpukern.core.diagnostics import CompileError, Diagnostic, Location, SourceFile, warning
from gpukern.core.enums import QuickEnum

_MOST_NOTES = 4


class Kind(QuickEnum):
    NAME = "name"
    NUMBER = "number"
    STRING = "string"
    CHARACTER = "character"
    SYMBOL = "symbol"
    STRAY = "stray"
    """No C token. It is an error only if it reaches the parser."""


@dataclass(slots=True, eq=False)
class Token:
    kind: Kind
    text: str
    location: Location
    spaced: bool = False
    """Whether white space comes before the token."""
    inert: bool = False
    """A macro's name met inside that macro. It is never expanded."""
    type: str = ""
    """The grammar's terminal, which the parser fills in."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Expansion(Location):
    """The place of a token that a macro made: where the outermost macro is used."""

    macro: str
    spelling: Location
    """The token in the macro's definition."""
    use: Location


def with_macro_notes(diagnostic: Diagnostic) -> Diagnostic:
    """Add a note for each macro that the diagnostic's token came through."""
    notes, location = [], diagnostic.location
    while isinstance(location, Expansion):
        message = f"in the expansion of the macro '{location.macro}'"
        notes.append(Diagnostic(message, location.spelling, severity="note"))
        location = location.use
    return replace(diagnostic, notes=(*notes[:_MOST_NOTES], *diagnostic.notes))


_TOKEN = re.compile(
    r"""
      (?P<name>[A-Za-z_$][\w$]*)
    | (?P<space>[ \t\f\v\r]+|//[^\n]*|/\*.*?\*/)
    | (?P<newline>\n)
    | (?P<number>\.?\d(?:[eEpP][+-]|[\w.])*)
    | (?P<unclosed>/\*)
    | (?P<digraph><:|:>|<%|%>|%:%:|%:)
    | (?P<symbol>\.\.\.|<<=|>>=|\+\+|--|->|<<|>>|&&|\|\||\#\#|[-+*/%&|^<>=!]=
                 |[-+*/%&|^<>=!~?:;,.\#(){}\[\]])
    | (?P<string>"(?:[^"\\\n]|\\[^\n])*+")
    | (?P<character>'(?:[^'\\\n]|\\[^\n])*+')
    | (?P<stray>["'][^\n]*|.)
    """,
    re.VERBOSE | re.DOTALL | re.ASCII,
)
_KINDS: dict[str | None, Kind] = {"digraph": Kind.SYMBOL, **{kind.value: kind for kind in Kind}}
_DIGRAPHS = {"<:": "[", ":>": "]", "<%": "{", "%>": "}", "%:": "#", "%:%:": "##"}


def _splice(file: SourceFile) -> tuple[str, list[int]]:
    """Join lines that end in a backslash. Also gives where each of the file's lines starts."""
    pieces, starts = [], [0]
    for line in file.lines:
        bare = line.rstrip(" \t")
        pieces.append(bare[:-1] if bare.endswith("\\") else line + "\n")
        starts.append(starts[-1] + len(pieces[-1]))
    return "".join(pieces), starts


def tokenize(file: SourceFile, warnings: list[Diagnostic] | None = None) -> list[list[Token]]:
    """The logical lines that hold any token."""
    text, starts = _splice(file)
    lines: list[list[Token]] = [[]]
    number, spaced = 1, True
    for match in _TOKEN.finditer(text):
        group = match.lastgroup
        if group in ("space", "newline"):
            spaced = True
            if group == "newline" and lines[-1]:
                lines.append([])
            elif warnings is not None and text.startswith("//", match.start()):
                warnings += _swallowed_lines(file, starts, *match.span())
            continue
        start, end = match.span()
        while start >= starts[number]:
            number += 1
        location = Location(file, number, start - starts[number - 1] + 1, end - start)
        if group == "unclosed":
            raise CompileError("this comment is never closed", location, "end it with */")
        spelling = _DIGRAPHS[match.group()] if group == "digraph" else match.group()
        lines[-1].append(Token(_KINDS[group], spelling, location, spaced))
        spaced = False
    return lines if lines[-1] else lines[:-1]


def _swallowed_lines(file: SourceFile, starts: list[int], start: int, end: int) -> list[Diagnostic]:
    """Warn if a `//` comment ends in a backslash, and so takes in a line of code."""
    for number in range(bisect_right(starts, start), bisect_left(starts, end)):
        if file.line(number + 1).strip("\\ \t")[:2] not in ("", "//"):
            at = Location(file, number, len(file.line(number).rstrip()))
            message = "this backslash makes the next line part of the comment"
            return [warning(message, at, "remove it, or write the comment as /* ... */")]
    return []


def all_tokens(file: SourceFile) -> list[Token]:
    """The tokens of text that holds no directive, so that its lines do not matter."""
    return [token for line in tokenize(file) for token in line]


def kind_of(text: str) -> Kind | None:
    """The kind of token that `text` is, if it is exactly one."""
    match = _TOKEN.match(text)
    return _KINDS.get(match.lastgroup) if match and match.end() == len(text) else None


def spell(tokens: list[Token]) -> str:
    return "".join(" " * token.spaced + token.text for token in tokens).strip()


def quoted(text: str) -> str:
    """The text as a string literal."""
    escaped = text.replace("\\", "\\\\").replace('"', '\\"')
    return f'"{escaped}"'


def just_after(token: Token) -> Location:
    at = token.location
    return at if isinstance(at, Expansion) else replace(at, column=at.column + at.length, length=1)


_LOOK_ALIKES = {'"': "\u201c\u201d\u201e", "'": "\u2018\u2019", "-": "\u2013\u2014\u2212"}
"""What word processors and PDFs make of these."""


def stray_error(token: Token) -> CompileError:
    first = token.text[0]
    if first in "\"'":
        return CompileError("this quote is never closed", token.location, f"end it with {first}")
    if first.isascii() and first.isprintable():
        hint = "a comment starts with //" if first == "#" else "remove it"
        return CompileError(f"stray '{first}' in the program", token.location, hint)
    name = unicodedata.name(first, "a control character").lower()
    message = f"stray character U+{ord(first):04X} ({name})"
    meant = next((plain for plain, likes in _LOOK_ALIKES.items() if first in likes), None)
    hint = f"type a plain {meant} in its place" if meant else "outside comments, write plain ASCII"
    return CompileError(message, token.location, hint)
