"""Feeds tokens to lark's LALR parser, tracking which names are types, and explains what fails."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Iterable, Sequence
from functools import cache
from importlib import resources
from typing import Any

from lark import Lark, UnexpectedToken

from gpukern.cache import cache_folder
from gpukern.diagnostics import CompileError, Diagnostic, did_you_mean
from gpukern.frontends.opencl import syntax, vocabulary
from gpukern.frontends.opencl.reductions import Reductions
from gpukern.frontends.opencl.tokens import Kind, Token, just_after, stray_error

MAX_BRACKET_DEPTH = 256
_MAX_REPAIRS = 10
_END = "$END"
_CLOSERS = {"(": ")", "[": "]", "{": "}"}
_PUNCTUATION = frozenset("()[]{};,=")
_LITERALS = {Kind.NUMBER: "NUMBER", Kind.CHARACTER: "CHARACTER", Kind.STRING: "STRING"}
_CLASSES = {
    "BASIC_TYPE": vocabulary.BASIC_TYPES,
    "QUALIFIER": vocabulary.QUALIFIERS,
    "RECORD": ["struct", "union"],
    "SIZEOF": ["sizeof", "vec_step", "__alignof__", "__alignof", "_Alignof"],
    "STAR": ["*"],
    "AMPERSAND": ["&"],
    "SIGN": ["+", "-"],
    "NOT": ["!", "~"],
    "STEP": ["++", "--"],
    "INFIX": [symbol for symbol in syntax.PRECEDENCE if symbol not in ("*", "&", "+", "-")],
    "ASSIGN": ("+=", "-=", "*=", "/=", "%=", "&=", "|=", "^=", "<<=", ">>="),
}
_NOT_C99 = {
    ("?", ":"): ("GNU's conditionals with no middle operand", "write a ? a : b"),
    ("extern", '"C"'): ("C++'s linkages", 'remove extern "C"; if this is CUDA, it needs porting'),
    ("NUMBER", "..."): ("GNU's ranges", "list each case, or use if"),
    ("CHARACTER", "..."): ("GNU's ranges", "list each case, or use if"),
}
"""By the token before a mistake, or its terminal, and the token at it: a name and a hint."""
_SYNONYMS = {"__attribute": "__attribute__", "__typeof": "__typeof__"}


def _cache_file() -> str | bool:
    """Lark's tables are slow to build. They are pickled, so they go in the user's own folder."""
    folder = cache_folder()
    return str(folder / "opencl.lalr") if folder else False


@cache
def _lark() -> Lark:
    grammar = resources.files(__package__).joinpath("grammar.lark").read_text(encoding="utf-8")
    settings: dict[str, Any] = {"parser": "lalr", "lexer": "basic", "transformer": Reductions()}
    try:
        return Lark(grammar, cache=_cache_file(), **settings)
    except OSError:
        return Lark(grammar, **settings)


@cache
def _terminals() -> dict[str, str]:
    """The terminal of each keyword and symbol."""
    terminals = {each.pattern.value: each.name for each in _lark().terminals}
    terminals |= {text: name for name, texts in _CLASSES.items() for text in texts}
    return terminals | {text: terminals[same] for text, same in _SYNONYMS.items()}


def parse(
    tokens: Sequence[Token], diagnostics: list[Diagnostic], type_names: Iterable[str] = ()
) -> list[syntax.Declaration | syntax.Function]:
    """A missing `;` is added to `diagnostics`. Any other mistake ends the parse."""
    return _Parser(tokens, diagnostics, type_names).run() if tokens else []


class _Parser:
    def __init__(
        self, tokens: Sequence[Token], diagnostics: list[Diagnostic], type_names: Iterable[str]
    ) -> None:
        self._tokens = tokens
        self._diagnostics = diagnostics
        self._lark: Any = _lark().parse_interactive("")
        self._state: Any = self._lark.parser_state
        self._is_type = ChainMap(dict.fromkeys((*vocabulary.TYPE_NAMES, *type_names), True))
        self._ever_a_type = set(self._is_type)
        self._open: list[Token] = []
        self._loops: list[int] = []
        """Where on the parser's stack each `for` lies that hides a type, and so has a scope."""
        self._repairs = 0

    def run(self) -> list[syntax.Declaration | syntax.Function]:
        terminals, feed = _terminals(), self._state.feed_token
        for index, token in enumerate(self._tokens):
            if self._loops:
                self._leave_loops(token)
            token.type = terminals.get(token.text) or self._classify(token)
            try:
                feed(token)
            except UnexpectedToken:
                self._recover(index)
            if token.text in _PUNCTUATION:
                self._follow(token)
        end = Token(Kind.SYMBOL, "", just_after(self._tokens[-1]), type=_END)
        try:
            unit: list[syntax.Declaration | syntax.Function] = feed(end, True)
        except UnexpectedToken:
            raise self._unfinished() from None
        return unit

    def _classify(self, token: Token) -> str:
        if token.kind is Kind.NAME:
            is_type = token.text in self._ever_a_type and self._is_type.get(token.text)
            return "TYPE_NAME" if is_type and "TYPE_NAME" in self._lark.choices() else "NAME"
        if token.kind not in _LITERALS:
            raise stray_error(token)
        return _LITERALS[token.kind]

    def _follow(self, token: Token) -> None:
        """Keep up with brackets, scopes, and the names declared in them."""
        text = token.text
        if text in _CLOSERS:
            self._open.append(token)
            if len(self._open) > MAX_BRACKET_DEPTH:
                message = f"brackets are nested more than {MAX_BRACKET_DEPTH} deep"
                raise CompileError(message, token.location, "move inner parts to variables")
        elif text in ")]}":
            self._open.pop()
        if text == "{":
            self._is_type.maps.insert(0, {})
        elif text == "}":
            del self._is_type.maps[0]
        if text in "{;,=" and len(stack := self._state.value_stack) > 1:
            previous = stack[-2]
            if isinstance(previous, syntax.Declaration) and previous.declarators:
                self._declare(previous, has_body=text == "{")

    def _declare(self, declaration: syntax.Declaration, has_body: bool) -> None:
        declarator = declaration.declarators[-1]
        if has_body:
            for parameter in declarator.parameters or ():
                self._is_type[parameter.declarator.name] = False
        elif "typedef" in declaration.specifiers.qualifiers:
            self._is_type[declarator.name] = True
            self._ever_a_type.add(declarator.name)
        elif declarator.name in self._ever_a_type and not self._in_record():
            self._enter_loop()
            self._is_type[declarator.name] = False

    def _enter_loop(self) -> None:
        """If the declaration that was just read starts a `for`."""
        stack = self._state.value_stack
        place = len(stack) - len(("for", "(", "declaration", "="))
        if place >= 0 and getattr(stack[place], "text", "") == "for" and place not in self._loops:
            self._loops.append(place)
            self._is_type.maps.insert(0, {})

    def _leave_loops(self, token: Token) -> None:
        """A loop has ended if the next token makes the parser take its `for` off the stack."""
        stack = list(self._state.state_stack)
        lowest = self._reduce(stack, _terminals().get(token.text, "NAME"))
        while self._loops and lowest <= self._loops[-1] + 1:
            self._loops.pop()
            del self._is_type.maps[0]

    def _reduce(self, stack: list[int], terminal: str) -> int:
        """Make the reductions that the terminal calls for. Returns the stack's least height."""
        tables, lowest = self._state.parse_conf.states, len(stack)
        while True:
            _, rule = tables[stack[-1]].get(terminal, (None, None))
            if rule is None or isinstance(rule, int):
                return lowest
            del stack[len(stack) - len(rule.expansion) :]
            lowest = min(lowest, len(stack))
            stack.append(tables[stack[-1]][rule.origin.name][1])

    def _in_record(self) -> bool:
        """A field's name hides no type. Its `struct` is still waiting to be reduced."""
        return any(getattr(each, "type", "") == "RECORD" for each in self._state.value_stack)

    # Mistakes

    def _accepts(self, *terminals: str) -> bool:
        """Whether these could come next. It walks the tables only, and builds nothing."""
        tables, stack = self._state.parse_conf.states, list(self._state.state_stack)
        for terminal in terminals:
            self._reduce(stack, terminal)
            if terminal not in tables[stack[-1]]:
                return False
            stack.append(tables[stack[-1]][terminal][1])
        return True

    def _recover(self, index: int) -> None:
        """Go on as if a forgotten `;` were there, or raise the best explanation."""
        token, terminals = self._tokens[index], _terminals()
        if index == 0:
            self._check_words(index)
            raise self._unexpected(index)
        previous = self._tokens[index - 1]
        new_line = token.location.line != previous.location.line
        self._check_words(index, new_line)
        is_likely = new_line or previous.type != "NAME" or token.type != "NAME"
        if not (is_likely and self._accepts(terminals[";"], token.type)) or token.text == "{":
            raise self._unexpected(index)
        if self._repairs == _MAX_REPAIRS:
            raise self._missing(";", previous)
        self._repairs += 1
        self._diagnostics += self._missing(";", previous).diagnostics
        semicolon = Token(Kind.SYMBOL, ";", previous.location, type=terminals[";"])
        self._state.feed_token(semicolon)
        self._follow(semicolon)
        token.type = terminals.get(token.text) or self._classify(token)
        try:
            self._state.feed_token(token)
        except UnexpectedToken:
            raise self._unexpected(index) from None

    def _check_words(self, index: int, new_line: bool = False) -> None:
        """Raise if a name at the mistake, or just before it, was meant as a type or a keyword."""
        nearby = self._tokens[max(0, index - 1) : index + 1]
        for word in (each for each in nearby if each.type == "NAME"):
            vocabulary.refuse_if_unsupported(word.text, word.location)
            if hint := vocabulary.foreign_hint(word.text):
                raise CompileError(f"unknown name '{word.text}'", word.location, hint)
        if suspect := self._unknown_type(index, new_line):
            word = suspect
            known = [*self._ever_a_type, *(text for text in _terminals() if text[-1].isalpha())]
            hint = did_you_mean(word.text, sorted(known), "declare it first, with typedef")
            if any(
                each.text == word.text and before.type == "RECORD"
                for before, each in zip(self._tokens, self._tokens[1:index], strict=False)
            ):
                hint = f"write 'struct {word.text}', or give it a typedef"
            raise CompileError(f"unknown type name '{word.text}'", word.location, hint)

    def _unknown_type(self, index: int, new_line: bool) -> Token | None:
        token = self._tokens[index]
        following = self._tokens[index + 1] if index + 1 < len(self._tokens) else token
        if token.type == "NAME" and self._accepts("TYPE_NAME"):
            starts = following.kind is Kind.NAME or following.text == "*"
            return token if starts and following is not token else None
        before = self._tokens[index - 2].text if index > 1 else ";"
        previous = self._tokens[index - 1]
        if index and previous.type == "NAME" and token.kind is Kind.NAME and not new_line:
            return previous if before in (";", "{", "}", "(", ":") else None
        return None

    def _missing(self, symbol: str, previous: Token) -> CompileError:
        hint = f"add '{symbol}' here"
        if symbol != ";":
            opener = self._open[-1]
            hint = f"the '{opener.text}' on line {opener.location.line} is still open"
        return CompileError(
            f"expected '{symbol}' after '{previous.text}'", just_after(previous), hint
        )

    def _unexpected(self, index: int) -> CompileError:
        token, previous = self._tokens[index], self._tokens[max(index - 1, 0)]
        at, terminals = token.location, _terminals()
        closer = _CLOSERS[self._open[-1].text] if self._open else ""
        if foreign := _NOT_C99.get((previous.text, token.text)) or _NOT_C99.get(
            (previous.type, token.text)
        ):
            return CompileError(f"{foreign[0]} are not supported", at, foreign[1])
        if (previous.text, token.text) == ("(", "{") and self._accepts("NUMBER"):
            hint = "move the statements to a function"
            return CompileError("GNU's statement expressions are not supported", at, hint)
        if previous.type == "QUALIFIER" and token.text in ("=", ";", ",", ")", "["):
            message = f"'{previous.text}' is a keyword in OpenCL C"
            return CompileError(message, previous.location, "choose another name")
        if token.text == "{" and self._accepts(terminals[";"]) and len(self._open) == 1:
            return CompileError(
                "a function cannot be defined inside another",
                at,
                f"is the '{{' on line {self._open[0].location.line} never closed?",
            )
        if closer in (")", "]") and self._accepts(terminals[closer]):
            return self._missing(closer, previous)
        if token.text in (")", "]", "}") and token.text != closer and self._accepts(terminals[";"]):
            return CompileError(f"this '{token.text}' closes nothing", at, "remove it")
        wanted = self._wanted()
        message = f"expected {wanted}, found '{token.text}'"
        if not self._open and self._accepts("TYPE_NAME"):
            return CompileError(message, at, _outside_hint(token, previous))
        return CompileError(message, at, f"put {wanted} before it, or remove it")

    def _wanted(self) -> str:
        terminals = _terminals()
        if self._accepts("NUMBER"):
            return "a statement" if self._accepts(terminals["if"]) else "an expression"
        if self._accepts("BASIC_TYPE") and self._accepts("RECORD"):
            return "a type" if self._open else "a declaration"
        if self._accepts("NAME"):
            return "a name"
        choices = [text for text in (*";,:(){}=", "while") if self._accepts(terminals[text])]
        if ";" in choices or "," in choices:
            choices = [text for text in choices if text not in "(="]
        return " or ".join(f"'{text}'" for text in choices) or "something else"

    def _unfinished(self) -> CompileError:
        last = self._tokens[-1]
        if self._open:
            opener = self._open[-1]
            hint = f"add a '{_CLOSERS[opener.text]}'"
            return CompileError(f"this '{opener.text}' is never closed", opener.location, hint)
        if self._accepts(_terminals()[";"]):
            return self._missing(";", last)
        return CompileError("the source ends too soon", just_after(last), f"add {self._wanted()}")


def _outside_hint(token: Token, previous: Token) -> str:
    """For what stands outside every function, and starts no declaration."""
    if previous.text in ("kernel", "__kernel"):
        return f"a kernel starts with '{previous.text} void'"
    if token.kind is Kind.NUMBER:
        return "if the lines were pasted with their numbers, remove those"
    if token.kind is Kind.STRING:
        return "the source needs no quotes around it"
    return "statements belong inside a function, and Python in a cell of its own"
