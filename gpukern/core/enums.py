"""The base of the enumerations that the compiler looks up in its inner loops."""

from enum import Enum


class QuickEnum(Enum):
    """`Enum` hashes a member's name, in Python. Hashing its identity is several times as fast."""

    __hash__ = object.__hash__
