"""Explains a syntax error, from the tokens around it and from what the parser would accept."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import pairwise

from gpukern.diagnostics import CompileError, did_you_mean
from gpukern.frontends.opencl import vocabulary
from gpukern.frontends.opencl.automaton import Automaton, terminals
from gpukern.frontends.opencl.tokens import Kind, Token, just_after

CLOSERS = {"(": ")", "[": "]", "{": "}"}
_NOT_C99 = {
    ("?", ":"): ("GNU's conditionals with no middle operand", "write a ? a : b"),
    ("extern", '"C"'): ("C++'s linkages", 'remove extern "C"; if this is CUDA, it needs porting'),
    ("NUMBER", "..."): ("GNU's ranges", "list each case, or use if"),
    ("CHARACTER", "..."): ("GNU's ranges", "list each case, or use if"),
}
"""By the token before a mistake, or its terminal, and the token at it: a name and a hint."""


@dataclass(frozen=True)
class Mistakes:
    """A view of a parse that is under way. An `index` is that of the token that was refused."""

    tokens: Sequence[Token]
    automaton: Automaton
    brackets: Sequence[Token]
    """Those that are open."""
    type_names: Collection[str]

    def lacks_semicolon(self, index: int) -> bool:
        token, previous = self.tokens[index], self._before(index)
        if index == 0 or token.text == "{":
            return False
        is_likely = self._starts_line(index) or previous.type != "NAME" or token.type != "NAME"
        return is_likely and self.automaton.accepts(terminals()[";"], token.type)

    def _before(self, index: int) -> Token:
        return self.tokens[max(index - 1, 0)]

    def _starts_line(self, index: int) -> bool:
        return self.tokens[index].location.line != self._before(index).location.line

    def check_words(self, index: int) -> None:
        """Raise if a name at the mistake, or just before it, was meant as a type or a keyword."""
        nearby = self.tokens[max(0, index - 1) : index + 1]
        for word in (each for each in nearby if each.type == "NAME"):
            vocabulary.refuse_if_unsupported(word.text, word.location)
            if hint := vocabulary.foreign_hint(word.text):
                raise CompileError(f"unknown name '{word.text}'", word.location, hint)
        if suspect := self._unknown_type(index):
            hint = self._type_hint(suspect.text, index)
            raise CompileError(f"unknown type name '{suspect.text}'", suspect.location, hint)

    def _unknown_type(self, index: int) -> Token | None:
        token, previous = self.tokens[index], self._before(index)
        following = self.tokens[index + 1] if index + 1 < len(self.tokens) else token
        if token.type == "NAME" and self.automaton.accepts("TYPE_NAME"):
            starts = following.kind is Kind.NAME or following.text == "*"
            return token if starts and following is not token else None
        before = self.tokens[index - 2].text if index > 1 else ";"
        are_names = index and previous.type == "NAME" and token.kind is Kind.NAME
        if are_names and not self._starts_line(index):
            return previous if before in (";", "{", "}", "(", ":") else None
        return None

    def _type_hint(self, name: str, index: int) -> str:
        earlier = pairwise(self.tokens[:index])
        if any(keyword.type == "RECORD" and tag.text == name for keyword, tag in earlier):
            return f"write 'struct {name}', or give it a typedef"
        keywords = (text for text in terminals() if text[-1].isalpha())
        known = sorted([*self.type_names, *keywords])
        return did_you_mean(name, known, "declare it first, with typedef")

    def missing(self, symbol: str, previous: Token) -> CompileError:
        message, hint = f"expected '{symbol}' after '{previous.text}'", f"add '{symbol}' here"
        if symbol != ";":
            opener = self.brackets[-1]
            hint = f"the '{opener.text}' on line {opener.location.line} is still open"
        return CompileError(message, just_after(previous), hint)

    def unexpected(self, index: int) -> CompileError:
        token, previous = self.tokens[index], self._before(index)
        if error := self._not_opencl(token, previous) or self._unbalanced(token, previous):
            return error
        wanted = self._wanted()
        hint = f"put {wanted} before it, or remove it"
        if not self.brackets and self.automaton.accepts("TYPE_NAME"):
            hint = _outside_hint(token, previous)
        return CompileError(f"expected {wanted}, found '{token.text}'", token.location, hint)

    def _not_opencl(self, token: Token, previous: Token) -> CompileError | None:
        """For what another dialect of C would take."""
        for before in (previous.text, previous.type):
            if (before, token.text) in _NOT_C99:
                feature, hint = _NOT_C99[before, token.text]
                return CompileError(f"{feature} are not supported", token.location, hint)
        if (previous.text, token.text) == ("(", "{") and self.automaton.accepts("NUMBER"):
            message = "GNU's statement expressions are not supported"
            return CompileError(message, token.location, "move the statements to a function")
        if previous.type == "QUALIFIER" and token.text in ("=", ";", ",", ")", "["):
            message = f"'{previous.text}' is a keyword in OpenCL C"
            return CompileError(message, previous.location, "choose another name")
        return None

    def _unbalanced(self, token: Token, previous: Token) -> CompileError | None:
        """For a bracket too many or too few."""
        at, could_end = token.location, self.automaton.accepts_text(";")
        closer = CLOSERS[self.brackets[-1].text] if self.brackets else ""
        if token.text == "{" and could_end and len(self.brackets) == 1:
            hint = f"is the '{{' on line {self.brackets[0].location.line} never closed?"
            return CompileError("a function cannot be defined inside another", at, hint)
        if closer in (")", "]") and self.automaton.accepts_text(closer):
            return self.missing(closer, previous)
        if token.text in CLOSERS.values() and token.text != closer and could_end:
            return CompileError(f"this '{token.text}' closes nothing", at, "remove it")
        return None

    def _wanted(self) -> str:
        accepts, accepts_text = self.automaton.accepts, self.automaton.accepts_text
        if accepts("NUMBER"):
            return "a statement" if accepts_text("if") else "an expression"
        if accepts("BASIC_TYPE") and accepts("RECORD"):
            return "a type" if self.brackets else "a declaration"
        if accepts("NAME"):
            return "a name"
        choices = list(filter(accepts_text, (*";,:(){}=", "while")))
        if ";" in choices or "," in choices:
            choices = [text for text in choices if text not in "(="]
        return " or ".join(f"'{text}'" for text in choices) or "something else"

    def unfinished(self) -> CompileError:
        last = self.tokens[-1]
        if self.brackets:
            opener = self.brackets[-1]
            hint = f"add a '{CLOSERS[opener.text]}'"
            return CompileError(f"this '{opener.text}' is never closed", opener.location, hint)
        if self.automaton.accepts_text(";"):
            return self.missing(";", last)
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
