"""What a kernel takes. Front ends write it, IL carries it, and launches bind arguments to it."""

from __future__ import annotations

import json
import math
import re
from dataclasses import astuple, dataclass

from gpukern.core.enums import QuickEnum
from gpukern.core.images import Sampler

MESSAGE_BUFFER = "(messages)"
"""The name of the parameter through which a kernel prints."""
VARIABLES = "(variables)"
"""Among a program's structs, the one that has a field for each of its global variables."""

MAX_DIMENSIONS = 6
"""Of a Python kernel's array."""

C_CONVERSION = (
    r"%(?P<flags>[-+ #0]*)(?P<width>\d{0,3})(?:\.(?P<precision>\d{0,3}))?"
    r"(?P<letter>[diouxXfFeEgGaAcsp])"
)

SCALAR_SIZES = {
    "void": 1,
    "bool": 1,
    "char": 1,
    "uchar": 1,
    "short": 2,
    "ushort": 2,
    "half": 2,
    "bfloat": 2,
    "int": 4,
    "uint": 4,
    "float": 4,
    "long": 8,
    "ulong": 8,
    "double": 8,
}


@dataclass(frozen=True)
class DataType:
    """A type as the host sees it: a scalar, a vector of scalars, or a struct or union."""

    name: str
    """A key of `SCALAR_SIZES`, or the struct's name."""
    size: int
    """In bytes, with padding: a `float3` takes 16. CUDA's takes 12: `packed_float3`."""
    lanes: int = 1
    fields: tuple[Field, ...] = ()

    @classmethod
    def of(cls, scalar: str, lanes: int = 1) -> DataType:
        return cls(scalar, SCALAR_SIZES[scalar] * (4 if lanes == 3 else lanes), lanes)

    @classmethod
    def named(cls, name: str) -> DataType | None:
        """None unless it is a scalar or a vector, such as `float4`."""
        if name.startswith("packed_") and name.endswith("3") and name[7:-1] in SCALAR_SIZES:
            return cls(name[7:-1], 3 * SCALAR_SIZES[name[7:-1]], 3)
        match = re.fullmatch(r"([a-z]+)(2|3|4|8|16)?", name)
        return cls.of(match[1], int(match[2] or 1)) if match and match[1] in SCALAR_SIZES else None

    @classmethod
    def opaque(cls, size: int) -> DataType:
        """A struct whose layout is not known."""
        return cls("struct", size, 1, (Field("bytes", cls.of("uchar"), 0, (size,)),))

    @classmethod
    def empty(cls, name: str, size: int) -> DataType:
        """A struct with no members, which in C++ still takes a byte."""
        return cls(name, size, 1, (Field("no_members", cls.of("uchar"), 0, (size,)),))

    @property
    def is_empty(self) -> bool:
        return self == self.empty(self.name, self.size)

    @property
    def is_opaque(self) -> bool:
        return self == self.opaque(self.size)

    @property
    def is_union(self) -> bool:
        return len(self.fields) > 1 and not any(field.offset for field in self.fields)

    def __str__(self) -> str:
        if self.lanes == 1:
            return self.name
        return f"{'packed_' * (self.size % 3 == 0)}{self.name}{self.lanes}"


@dataclass(frozen=True)
class Field:
    name: str
    type: DataType
    offset: int
    shape: tuple[int, ...] = ()

    @property
    def size(self) -> int:
        return self.type.size * math.prod(self.shape)


class Kind(QuickEnum):
    """How an argument reaches the kernel."""

    # OpenCL's: the value, or a 32-bit address, lies in the argument buffer (cb1).
    VALUE = "value"
    GLOBAL = "__global"
    CONSTANT = "__constant"
    LOCAL = "__local"
    # Plain IL's: the array is bound to a resource of its own, and addresses count from its start.
    # Any kernel can have images and samplers.
    UAV = "uav"
    GLOBAL_BUFFER = "g"
    CONSTANT_BUFFER = "cb"
    IMAGE = "i"
    SAMPLER = "s"
    OUTPUT = "o"
    """A pixel shader's colour target."""


@dataclass(frozen=True)
class Parameter:
    name: str
    kind: Kind
    type: DataType
    """The value's type, or what the pointer points to."""
    offset: int = 0
    """Its place in the argument buffer, in bytes: a multiple of 16. A value lies there as it would
    in memory, except that a scalar narrower than 32 bits is extended to 32."""
    resource: int = 0
    """A pointer's logical UAV id, or the number in a resource's name."""
    const: bool = False
    restrict: bool = False
    normalized: bool = False
    """Whether a sampler's coordinates run from 0 to 1, unless the launch says otherwise."""
    dimensions: int = 0
    """How many lengths follow a pointer in the argument buffer. One counts all the elements.
    For plain IL's images and typed UAVs, it is the resource's own number of dimensions."""
    is_strided: bool = False
    """Whether the lengths are followed by the strides, and by the first element's distance from the
    pointer. Those count elements."""
    is_image: bool = False
    """An OpenCL image, whose `type` is the texel. If the kernel writes it, its kind is `GLOBAL`."""
    image_kind: str = "image2d"
    """A key of `IMAGE_AXES`."""
    own_bytes: int = 0
    """If the launch binds no array to it, it gets this many bytes of zeros."""
    sampler: Sampler | None = None
    """The state of a sampler that is a constant in the source."""
    slot: int | None = None
    """For an image, a sampler or a constant buffer of Catalyst's: its place in the driver's tables.
    The argument buffer then describes it in Catalyst's way."""
    alignment: int = 0
    """What the code counts on for a `__local` pointer, if its type does not tell."""

    @property
    def layout_names(self) -> list[str]:
        """Of the words that follow a Python kernel's array in the argument buffer."""
        axes = range(self.dimensions)
        strides = [*(f"strides[{axis}]" for axis in axes), "start"] if self.is_strided else []
        return [f"{self.name}.{each}" for each in (*(f"shape[{n}]" for n in axes), *strides)]

    @property
    def is_implicit(self) -> bool:
        """Whether the launch supplies it, not the user. These come last."""
        return self.sampler is not None or self.name == MESSAGE_BUFFER


@dataclass(frozen=True)
class Placeholder:
    """A value in a message."""

    dtype: str
    """NumPy's name for the type of a lane."""
    lanes: int = 1
    format: str = ""
    """A conversion of C's, such as `%5.2f`, or a format of Python's, such as `5.2f`."""

    @classmethod
    def checked(cls, dtype: str, lanes: int, format: str) -> Placeholder:
        """For one that is read from text. Raises `ValueError`."""
        is_number = re.fullmatch(r"bool|u?int(8|16|32|64)|float(16|32|64)", dtype)
        if not is_number or lanes not in range(1, 17):
            raise ValueError(dtype)
        if not re.fullmatch(C_CONVERSION, format):
            (0.0 if "float" in dtype else 0).__format__(format)
        return cls(dtype, int(lanes), format)


@dataclass(frozen=True)
class Message:
    """What a `printf`, a `print` or a failed `assert` says."""

    pieces: tuple[str | Placeholder, ...]
    is_failure: bool = False

    @classmethod
    def of_json(cls, text: str, is_failure: bool) -> Message:
        """From a list of strings and placeholders, as IL and listings hold it."""
        pieces = json.loads(text)
        read = (each if isinstance(each, str) else Placeholder.checked(*each) for each in pieces)
        return cls(tuple(read), is_failure)

    def to_json(self) -> str:
        pieces = [each if isinstance(each, str) else astuple(each) for each in self.pieces]
        return json.dumps(pieces)


@dataclass(frozen=True)
class Signature:
    name: str
    parameters: tuple[Parameter, ...] = ()
    group_size: tuple[int, int, int] | None = None
    """The work-group size that the kernel requires."""
    plain: bool = False
    """Plain IL: the parameters are the resources that the kernel uses, and go by name only."""
    is_pixel_shader: bool = False
    messages: tuple[Message, ...] = ()

    @property
    def explicit(self) -> list[Parameter]:
        """The parameters that a user passes."""
        return [each for each in self.parameters if not each.is_implicit]
