"""Extracts a subgraph from a `.tflite` model.

The FlatBuffer is patched in place, because unpacking and repacking it with LiteRT's generated
classes would add about 0.3 s to every start.
"""

import struct
from collections.abc import Sequence

# Field indices in LiteRT's schema.fbs.
_MODEL_SUBGRAPHS = 2
_INPUTS, _OUTPUTS = 1, 2  # the same in SubGraph and Operator
_SUBGRAPH_OPERATORS = 3


def extract_subgraph(model: bytes, inputs: Sequence[int], outputs: Sequence[int]) -> bytes:
    """A model with only the operators that compute the tensors `outputs` from `inputs`."""
    buffer = bytearray(model)
    root = _follow_offset(buffer, 0)
    subgraph = _follow_offset(buffer, _find_elements(buffer, root, _MODEL_SUBGRAPHS)[0])
    slots = _find_elements(buffer, subgraph, _SUBGRAPH_OPERATORS)

    required_tensors = set(outputs)
    operators: list[int] = []
    for slot in reversed(slots):  # operators are stored in execution order
        operator = _follow_offset(buffer, slot)
        if not required_tensors.isdisjoint(_read_integers(buffer, operator, _OUTPUTS)):
            operators.append(operator)
            required_tensors |= set(_read_integers(buffer, operator, _INPUTS)) - set(inputs)

    _write_integer(buffer, slots.start - 4, len(operators))
    for slot, operator in zip(slots, reversed(operators), strict=False):
        _write_integer(buffer, slot, operator - slot)
    for field, tensors in ((_INPUTS, inputs), (_OUTPUTS, outputs)):
        buffer += bytes(-len(buffer) % 4)
        position = _find_field(buffer, subgraph, field)
        _write_integer(buffer, position, len(buffer) - position)
        buffer += struct.pack(f"<{len(tensors) + 1}i", len(tensors), *tensors)
    return bytes(buffer)


def _find_field(buffer: bytearray, table: int, field: int) -> int:
    vtable = table - _read_integer(buffer, table)
    return table + int(struct.unpack_from("<H", buffer, vtable + 4 + 2 * field)[0])


def _find_elements(buffer: bytearray, table: int, field: int) -> range:
    """The positions of a vector's 4-byte elements, which follow its length."""
    vector = _follow_offset(buffer, _find_field(buffer, table, field))
    return range(vector + 4, vector + 4 + 4 * _read_integer(buffer, vector), 4)


def _follow_offset(buffer: bytearray, position: int) -> int:
    return position + _read_integer(buffer, position)


def _read_integers(buffer: bytearray, table: int, field: int) -> list[int]:
    return [_read_integer(buffer, position) for position in _find_elements(buffer, table, field)]


def _read_integer(buffer: bytearray, position: int) -> int:
    return int(struct.unpack_from("<i", buffer, position)[0])


def _write_integer(buffer: bytearray, position: int, value: int) -> None:
    struct.pack_into("<i", buffer, position, value)
