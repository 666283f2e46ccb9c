"""What a program's optimised HLO must not do."""

import math
import re
from collections.abc import Collection, Iterator
from typing import NamedTuple

_COMPUTATION = re.compile(r"(?:ENTRY )?%(\S+) \(.*\{$")
_INSTRUCTION = re.compile(r"\s+(?:ROOT )?%(\S+) = (.*?) ([a-z][\w-]*)\((.*?)\)(?:,(.*))?$")
_ARRAY = re.compile(r"([a-z]+\d*)\w*\[([\d,]*)\]")
_NAME = re.compile(r"%([^\s,)]+)")
_CALLS = re.compile(r"calls=%([^\s,]+)")

_MOVES = {"copy", "transpose", "concatenate", "pad", "slice", "dynamic-slice", "convert"}
_FREE = {"parameter", "constant", "bitcast", "reshape", "tuple", "get-tuple-element"}
_LARGE_OPERAND = 2**20  # A product of smaller operands costs too little to matter.


class Array(NamedTuple):
    dtype: str
    shape: tuple[int, ...]

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def __str__(self) -> str:
        return f"{self.dtype}{list(self.shape)}"


class Instruction(NamedTuple):
    opcode: str
    results: list[Array]
    operands: list[Array]
    attributes: str


def parse(hlo: str) -> dict[str, list[Instruction]]:
    """The instructions of each computation."""
    computations: dict[str, list[Instruction]] = {}
    results: dict[str, list[Array]] = {}
    for line in hlo.splitlines():
        if header := _COMPUTATION.match(line):
            instructions = computations.setdefault(header[1], [])
        elif found := _INSTRUCTION.match(line):
            name, types, opcode, arguments, attributes = found.groups("")
            results[name] = [
                Array(dtype, tuple(map(int, filter(None, sizes.split(",")))))
                for dtype, sizes in _ARRAY.findall(types)
            ]
            operands = [own for other in _NAME.findall(arguments) for own in results.get(other, [])]
            instructions.append(Instruction(opcode, results[name], operands, attributes))
    return computations


def copies(hlo: str, sizes: Collection[int]) -> Iterator[str]:
    """Steps that only write a table of one of these sizes out again, unless they round it."""
    computations = parse(hlo)
    fusions = [own for steps in computations.values() for own in steps if own.opcode == "fusion"]
    fused = {_called(fusion) for fusion in fusions}

    def opcodes(step: Instruction) -> set[str]:
        if step.opcode != "fusion":
            return {step.opcode}
        return set().union(*map(opcodes, computations[_called(step)]))

    for name in computations.keys() - fused:
        for step in computations[name]:
            work = opcodes(step) - _FREE
            if work and work <= _MOVES:
                tables = [operand for operand in step.operands if operand.size in sizes]
                yield from (
                    f"copies {table} to {result}"
                    for table in tables[:1]
                    for result in step.results
                    if result.size >= table.size and (table.dtype, result.dtype) != ("f32", "bf16")
                )


def float32_products(hlo: str) -> Iterator[str]:
    """Large products whose operands are float32, in cuBLAS or in a fusion."""
    for steps in parse(hlo).values():
        for step in steps:
            if step.opcode == "dot" or 'custom_call_target="__cublas' in step.attributes:
                left, right = step.operands[:2]
                if "f32" in (left.dtype, right.dtype) and left.size + right.size > _LARGE_OPERAND:
                    yield f"multiplies {left} by {right}"


def _called(fusion: Instruction) -> str:
    return _CALLS.findall(fusion.attributes)[0]
