"""The C preprocessor: directives, included files and pragmas. `macros` does the expanding."""

from __future__ import annotations

import itertools
import re
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from gpukern.chips import Chip
from gpukern.diagnostics import CompileError, Diagnostic, SourceFile, did_you_mean, warning
from gpukern.frontends.opencl import conditions, literals
from gpukern.frontends.opencl.macros import Expander, parse_definition
from gpukern.frontends.opencl.predefined import extensions, option_macros, predefined_macros
from gpukern.frontends.opencl.tokens import Kind, Token, all_tokens, quoted, spell, tokenize
from gpukern.frontends.opencl.vocabulary import header_hint
from gpukern.options import Options
from gpukern.text import read_source

MAX_INCLUDE_DEPTH = 64
MAX_TOKENS = 1_000_000
MAX_TOKENS_READ = 2_000_000
"""Larger, since a portable program skips much of its text with #if."""
_LOOPS = ("for", "while", "do")


@dataclass
class _Conditional:
    opener: Token
    active: bool
    settled: bool
    """Whether no later branch can be taken."""
    has_else: bool = False


@dataclass
class _OpenFile:
    source: SourceFile
    lines: list[list[Token]]
    """Those still to be read, last first."""
    name: str
    line_shift: int = 0
    """With `name`, what `#line` sets. Messages keep to the real lines."""
    conditionals: list[_Conditional] = field(default_factory=list)

    @property
    def active(self) -> bool:
        return not self.conditionals or self.conditionals[-1].active


class Preprocessor:
    def __init__(
        self,
        options: Options,
        chip: Chip,
        headers: Mapping[str, SourceFile],
        diagnostics: list[Diagnostic],
    ) -> None:
        self._options, self._chip = options, chip
        self._headers = headers
        self._diagnostics = diagnostics
        self.macros = dict(predefined_macros())
        self.macros.update((macro.name.text, macro) for macro in option_macros(options, chip))
        counter = itertools.count()
        self._computed: dict[str, Callable[[Token], Token]] = {
            "__LINE__": lambda use: _number(use.location.line + self._file.line_shift, use),
            "__FILE__": lambda use: _string(self._file.name, use),
            "__COUNTER__": lambda use: _number(next(counter), use),
            "__DATE__": lambda use: _string(time.strftime("%b %d %Y"), use),
            "__TIME__": lambda use: _string(time.strftime("%H:%M:%S"), use),
        }
        self._expander = Expander(self.macros, self._computed)
        self._files: list[_OpenFile] = []
        self._once: set[str] = set()
        self._tokens_read = 0

    @property
    def _file(self) -> _OpenFile:
        return self._files[-1]

    def run(self, source: SourceFile) -> list[Token]:
        output: list[Token] = []
        self._open(source)
        while self._files:
            if text := self._read_text():
                output += self._expander.expand(text, self._read_text)
                _check_size(len(output), text[-1])
                continue
            if unclosed := self._files.pop().conditionals:
                opener = unclosed[-1].opener
                raise CompileError(f"#{opener.text} is never closed", opener.location, "add #endif")
        return self._apply_pragmas(output)

    def salvage(self, source: SourceFile) -> list[Token]:
        """A wrong program's tokens. A bad directive is dropped, and a bad macro left as it is."""
        output: list[Token] = []
        self._open(source)
        while self._files and self._tokens_read + len(output) < MAX_TOKENS:
            text: list[Token] = []
            try:
                if not (text := self._read_text()):
                    self._files.pop()
                output += self._expander.expand(text)
            except CompileError:
                output += text
        return output

    def _open(self, source: SourceFile) -> None:
        lines = tokenize(source)
        self._tokens_read += 100 + sum(map(len, lines))  # Even an empty file takes time.
        if lines:
            _check_reading(self._tokens_read, lines[-1][-1])
        self._files.append(_OpenFile(source, lines[::-1], source.name))

    def _read_text(self) -> list[Token]:
        """Obey directives until there is text, and take it up to the next directive."""
        text: list[Token] = []
        while (file := self._file).lines:
            if file.lines[-1][0].text != "#":
                line = file.lines.pop()
                text += line if file.active else ()
            elif text:
                break
            else:
                text = self._obey(file.lines.pop())
        return text

    def _obey(self, line: list[Token]) -> list[Token]:
        """Returns any tokens that stand in the directive's place."""
        if len(line) == 1:
            return []
        _, word, *rest = line
        if word.text in _CONDITIONALS:
            _CONDITIONALS[word.text](self, word, rest)
        elif not self._file.active or word.kind is Kind.NUMBER:
            pass
        elif word.text == "pragma":
            return self._pragma(word, rest)
        elif word.text in _DIRECTIVES:
            _DIRECTIVES[word.text](self, word, rest)
        else:
            known = [*_DIRECTIVES, *_CONDITIONALS, "pragma"]
            hint = did_you_mean(word.text, known, "a comment starts with //")
            raise CompileError(f"unknown directive '#{word.text}'", word.location, hint)
        return []

    # Conditionals

    def _if(self, word: Token, rest: list[Token]) -> None:
        outer = self._file.active
        active = outer and self._holds(word, rest)
        self._file.conditionals.append(_Conditional(word, active, settled=active or not outer))

    def _else(self, word: Token, rest: list[Token]) -> None:
        conditional = self._innermost(word)
        if conditional.has_else:
            raise CompileError(f"#{word.text} after #else", word.location, "#else comes last")
        conditional.has_else = word.text == "else"
        is_open = not conditional.settled
        conditional.active = is_open and (conditional.has_else or self._holds(word, rest))
        conditional.settled |= conditional.active

    def _endif(self, word: Token, rest: list[Token]) -> None:
        self._innermost(word)
        self._file.conditionals.pop()

    def _innermost(self, word: Token) -> _Conditional:
        if not self._file.conditionals:
            raise CompileError(f"#{word.text} without #if", word.location, "remove it")
        return self._file.conditionals[-1]

    def _holds(self, word: Token, rest: list[Token]) -> bool:
        if word.text in ("ifdef", "ifndef"):
            return self._is_defined(_macro_name(word, rest)) == (word.text == "ifdef")
        tokens = self._answer_defined(self._expander.expand(self._answer_defined(rest)))
        return conditions.holds(tokens, word)

    def _is_defined(self, name: str) -> bool:
        return name in self.macros or name in self._computed

    def _answer_defined(self, tokens: list[Token]) -> list[Token]:
        result, pending = [], tokens[::-1]
        while pending:
            token = pending.pop()
            if token.text == "defined":
                if [each.text for each in pending[-3::2]] == [")", "("]:
                    pending[-3:] = [pending[-2]]
                token = _number(self._is_defined(_macro_name(token, pending[-1:])), token)
                pending.pop()
            result.append(token)
        return result

    # Other directives

    def _define(self, word: Token, rest: list[Token]) -> None:
        macro = parse_definition(rest, word.location)
        name = macro.name.text
        earlier = self.macros.get(name)
        is_ours = earlier is predefined_macros().get(name) or name in extensions(self._chip)
        if earlier and not is_ours and earlier.meaning != macro.meaning:
            hint = f"it was defined at {earlier.name.location}; #undef it first"
            self._diagnostics.append(warning(f"'{name}' is redefined", macro.name.location, hint))
        self.macros[name] = macro

    def _undef(self, word: Token, rest: list[Token]) -> None:
        self.macros.pop(_macro_name(word, rest), None)

    def _error(self, word: Token, rest: list[Token]) -> None:
        raise CompileError(f"#error {spell(rest)}", word.location)

    def _warning(self, word: Token, rest: list[Token]) -> None:
        self._diagnostics.append(warning(spell(rest), word.location))

    def _line(self, word: Token, rest: list[Token]) -> None:
        match = re.fullmatch(r'([0-9]{1,10})(?: ?"(.*)")?', spell(self._expander.expand(rest)))
        if not match:
            raise CompileError("#line needs a number", word.location, 'write #line 10 "name"')
        self._file.line_shift = int(match[1]) - word.location.line - 1
        self._file.name = match[2] or self._file.name

    def _include(self, word: Token, rest: list[Token]) -> None:
        if rest and rest[0].kind is Kind.NAME:
            rest = self._expander.expand(rest)
        match = re.match(r'"([^"\0]+)"|<([^>\0]+)>', spell(rest))
        if not match:
            raise CompileError("#include needs a file", word.location, 'write #include "name"')
        if len(self._files) > MAX_INCLUDE_DEPTH:
            message = f"#include is nested more than {MAX_INCLUDE_DEPTH} deep"
            raise CompileError(message, word.location, "does a file include itself?")
        source = self._find(match[1] or match[2], rest[0])
        _check_reading(self._tokens_read, word)
        if source.name not in self._once:
            self._open(source)

    def _find(self, name: str, token: Token) -> SourceFile:
        if name in self._headers:
            return self._headers[name]
        own = Path(self._file.source.name)
        folders = [own.parent] if _is_file(own) else []
        for folder in (*folders, *map(Path, self._options.include_dirs), Path()):
            if _is_file(folder / name):
                try:
                    return read_source((folder / name).resolve())
                except CompileError as error:
                    raise CompileError(error.args[0], token.location) from None
        if token.text == "<":
            hint = "OpenCL C has no standard headers: its built-ins need no #include"
        else:
            hint = "add its folder with -I, or run the cell with that --name first"
        hint = did_you_mean(name, self._headers, header_hint(name) or hint)
        raise CompileError(f"cannot find '{name}' to include", token.location, hint)

    # Pragmas

    def _pragma(self, word: Token, rest: list[Token]) -> list[Token]:
        """Only `once` and `unroll` mean anything here. Extensions are always enabled."""
        name = rest[0].text if rest else ""
        if name == "once" and self._files:
            self._once.add(self._file.source.name)
        if name == "OPENCL":
            self._check_extension(rest)
        if name not in ("unroll", "nounroll"):
            return []
        count = [_number(1, word)] if name == "nounroll" else rest[1:]
        # No source can spell these two, so `_apply_pragmas` finds them once macros are expanded.
        start = Token(Kind.STRAY, "#unroll", word.location)
        end = Token(Kind.STRAY, "#end", word.location)
        return [start, *count, end]

    def _check_extension(self, pragma: list[Token]) -> None:
        known = (*predefined_macros(), *extensions(self._chip), "all")
        match [token.text for token in pragma]:
            case [_, "EXTENSION", name, ":", "enable"] if name not in known:
                message = f"the extension '{name}' is not supported on {self._chip.name}"
                hint = f"test for it with #ifdef {name}"
                self._diagnostics.append(warning(message, pragma[2].location, hint))

    def _apply_pragmas(self, tokens: list[Token]) -> list[Token]:
        """Obey `_Pragma`, and turn each request to unroll into the equivalent attribute."""
        result: list[Token] = []
        pending, start = tokens[::-1], 0
        while pending:
            token = pending.pop()
            if token.text == "_Pragma":
                pending += reversed(self._pragma_operator(token, pending))
            elif token.text == "#unroll":
                start = len(result)
            elif token.text != "#end":
                result.append(token)
            elif pending and pending[-1].text in _LOOPS:
                result[start:] = _unroll_attribute(result[start:], token)
            else:
                del result[start:]
                hint = "put it just before 'for', 'while' or 'do'"
                self._diagnostics.append(warning("no loop follows to unroll", token.location, hint))
        return result

    def _pragma_operator(self, word: Token, pending: list[Token]) -> list[Token]:
        operand = [pending.pop() for _ in pending[-3:]]
        if len(operand) < 3 or operand[1].kind is not Kind.STRING or operand[0].text != "(":
            raise CompileError("_Pragma needs a string", word.location, 'write _Pragma("unroll")')
        text = literals.string(operand[1]).decode(errors="replace")
        tokens = all_tokens(SourceFile("_Pragma", text))
        rest = [Token(each.kind, each.text, word.location) for each in tokens]
        return Expander(self.macros, {}).expand(self._pragma(word, rest))


_Directive = Callable[[Preprocessor, Token, list[Token]], None]
_CONDITIONALS: dict[str, _Directive] = {
    "if": Preprocessor._if,
    "ifdef": Preprocessor._if,
    "ifndef": Preprocessor._if,
    "elif": Preprocessor._else,
    "else": Preprocessor._else,
    "endif": Preprocessor._endif,
}
_DIRECTIVES: dict[str, _Directive] = {
    "define": Preprocessor._define,
    "undef": Preprocessor._undef,
    "include": Preprocessor._include,
    "error": Preprocessor._error,
    "warning": Preprocessor._warning,
    "line": Preprocessor._line,
}


def _unroll_attribute(count: list[Token], pragma: Token) -> list[Token]:
    def made(kind: Kind, texts: str) -> list[Token]:
        return [Token(kind, text, pragma.location) for text in texts.split()]

    opening = [*made(Kind.NAME, "__attribute__"), *made(Kind.SYMBOL, "( (")]
    name = [*made(Kind.NAME, "opencl_unroll_hint"), *made(Kind.SYMBOL, "(")]
    return [*opening, *name, *count, *made(Kind.SYMBOL, ") ) )")]


def _macro_name(word: Token, rest: list[Token]) -> str:
    if not rest or rest[0].kind is not Kind.NAME:
        message = f"'{word.text}' needs the name of a macro"
        raise CompileError(message, word.location, f"write {word.text} NAME")
    return rest[0].text


def _number(value: int, use: Token) -> Token:
    return Token(Kind.NUMBER, str(int(value)), use.location, use.spaced)


def _string(text: str, use: Token) -> Token:
    return Token(Kind.STRING, quoted(text), use.location, use.spaced)


def _is_file(path: Path) -> bool:
    try:
        return path.is_file()
    except (OSError, ValueError):
        return False


def _check_size(tokens: int, last: Token) -> None:
    if tokens > MAX_TOKENS:
        message = f"the program is longer than {MAX_TOKENS:,} tokens"
        raise CompileError(message, last.location, "pass large tables as arguments")


def _check_reading(tokens: int, last: Token) -> None:
    if tokens > MAX_TOKENS_READ:
        message = f"the program and its headers hold more than {MAX_TOKENS_READ:,} tokens"
        hint = "text that #if skips counts too, and a header counts each time it is included"
        raise CompileError(message, last.location, hint)
