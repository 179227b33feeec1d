"""The format of `program.save`. Every later release must open what an earlier one wrote."""

from __future__ import annotations

import json
import zlib
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from gpukern.core.binary import Binary, Storage
from gpukern.core.diagnostics import Error, SourceFile
from gpukern.core.signature import DataType, Field
from gpukern.families import find_chip
from gpukern.files import source_map
from gpukern.files.contents import Contents, Recipe
from gpukern.files.elf import Elf, image
from gpukern.host.storage import replace_file
from gpukern.isa import directives
from gpukern.isa.lines import split

VERSION = 1
_STAMP, _PROGRAM = ".gpukern.version", ".gpukern.program"


def write(
    contents: Contents, path: Path, kept: Callable[[SourceFile], SourceFile] = lambda file: file
) -> None:
    files = source_map.Files()
    program = {
        "kernels": [_kernel_record(each, contents, files) for each in contents.binaries],
        "structs": {name: _type_record(each) for name, each in contents.structs.items()},
        "recipe": contents.recipe and _recipe_record(contents.recipe, files),
        "files": [[file.name, kept(file).text] for file in files],
    }
    sections = {f".text.{n}": each.code for n, each in enumerate(contents.binaries)}
    sections[_PROGRAM] = json.dumps(program, separators=(",", ":")).encode()
    stamp = f"{VERSION} {_checksum(sections.values())}".encode()
    data = image({_STAMP: stamp, **sections})
    read(Elf(data))  # An error now is better than a file that will not open.
    replace_file(path, data)


def _checksum(parts: Iterable[bytes]) -> str:
    return f"{zlib.crc32(b''.join(parts)):08x}"


def _kernel_record(binary: Binary, contents: Contents, files: source_map.Files) -> dict[str, Any]:
    return {
        "target": binary.chip.label,
        "directives": list(directives.write(binary)),
        "stack_entries": binary.stack_entries,
        "is_64_bit": binary.is_64_bit,
        "il": contents.il.get(binary.signature.name, ""),
        "il_places": list(map(files.place, contents.il_places.get(binary.signature.name, ()))),
        "map": source_map.write(binary, files),
    }


def _type_record(type_: DataType) -> list[Any]:
    fields = [[f.name, _type_record(f.type), f.offset, f.shape] for f in type_.fields]
    return [type_.name, type_.size, type_.lanes, fields]


def _recipe_record(recipe: Recipe, files: source_map.Files) -> dict[str, Any]:
    return {
        "source": files.number(recipe.source),
        "language": recipe.language,
        "options": recipe.options,
        "name": recipe.name,
        "headers": {name: files.number(file) for name, file in recipe.headers.items()},
    }


def recognises(elf: Elf) -> bool:
    return bool(elf.named(_STAMP))


def read(elf: Elf) -> Contents:
    def section(name: str) -> bytes:
        return elf.section(elf.named(name)[0])

    version, checksum, *_ = section(_STAMP).decode().split()
    if int(version) != VERSION:
        hint = f"this release reads version {VERSION}; upgrade gpukern"
        raise Error(f"it was saved in version {version} of the format", hint=hint)
    program = json.loads(section(_PROGRAM))
    codes = [section(f".text.{n}") for n in range(len(program["kernels"]))]
    if checksum != _checksum([*codes, section(_PROGRAM)]):
        raise Error("it is damaged: its checksum does not match", hint="copy or save it again")
    files = [SourceFile(name, text) for name, text in program["files"]]
    contents = Contents(structs={name: _type(*each) for name, each in program["structs"].items()})
    storage = Storage()
    for record, code in zip(program["kernels"], codes, strict=True):
        contents.binaries.append(replace(_binary(record, code, files), storage=storage))
        name, places = contents.binaries[-1].signature.name, record.get("il_places", ())
        contents.il[name] = record["il"]
        contents.il_places[name] = [source_map.located(files, each) for each in places]
    contents.recipe = program["recipe"] and _recipe(program["recipe"], files)
    return contents


def _binary(record: dict[str, Any], code: bytes, files: list[SourceFile]) -> Binary:
    lines = split(SourceFile("<directives>", "\n".join(record["directives"])))
    binary = directives.read(lines, find_chip(record["target"]))
    stack_entries, is_64_bit = int(record["stack_entries"]), bool(record["is_64_bit"])
    binary = replace(binary, code=code, stack_entries=stack_entries, is_64_bit=is_64_bit)
    return source_map.applied(record["map"], binary, files)


def _type(name: str, size: int, lanes: int, fields: list[Any]) -> DataType:
    parts = (Field(name, _type(*type_), at, tuple(shape)) for name, type_, at, shape in fields)
    return DataType(name, size, lanes, tuple(parts))


def _recipe(record: dict[str, Any], files: list[SourceFile]) -> Recipe:
    headers = {name: files[number] for name, number in record["headers"].items()}
    source = files[record["source"]]
    return Recipe(source, record["language"], record["options"], record["name"], headers)
