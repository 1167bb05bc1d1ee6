"""The nodes and stored tensors of an ONNX file. Field numbers are those of onnx.proto.

The format's own library loads every inline tensor at once, and refuses external data that is a
symbolic link, as it is in the hub's cache.
"""

import math
import re
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nnvitals.sources import limits
from nnvitals.sources.containers.protobuf import Message, Pages, Span, unpack_varints
from nnvitals.sources.storage.files import File, Folder, LocalFile, inside, outside
from nnvitals.sources.storage.strided import element_type, stored_tensor
from nnvitals.sources.tensor import Shape, Tensor

_DTYPE_NAMES = """
    undefined float32 uint8 int8 uint16 int16 int32 int64 string bool float16 float64 uint32 uint64
    complex64 complex128 bfloat16 float8_e4m3fn float8_e4m3fnuz float8_e5m2 float8_e5m2fnuz uint4
    int4 float4_e2m1fn float8_e8m0fnu
"""
_DTYPES = dict(enumerate(_DTYPE_NAMES.split()))
_RAW_FIELDS = (9, 4, 10)  # raw_data, float_data, double_data
_VARINT_FIELDS = (5, 7, 11)  # int32_data (small floats too, as their bits), int64_data, uint64_data
_WITH_SUBGRAPHS = ("If", "Loop", "Scan", "BeamSearch", "GreedySearch", "WhisperBeamSearch")


@dataclass(frozen=True)
class VarintReader:
    file: File
    span: Span
    shape: Shape
    dtype: str

    def rows(self, start: int, stop: int) -> NDArray[Any]:
        element = element_type(self.dtype) or np.dtype(np.uint8)
        bits = unpack_varints(self.file.read(*self.span)).astype(f"<u{element.itemsize}")
        return bits.view(element).reshape(self.shape or 1)[start:stop]


class Node:
    def __init__(self, message: Message) -> None:
        self._message = message
        self.op, self.inputs, self.outputs = message.text(4), message.texts(1), message.texts(2)

    def input(self, index: int | None) -> str:
        return self.inputs[index] if index is not None and index < len(self.inputs) else ""

    @cached_property
    def attributes(self) -> dict[str, Message]:
        return {attribute.text(1): attribute for attribute in self._message.messages(5)}

    def integer(self, name: str, default: int) -> int:
        found = self.attributes.get(name)
        return [0, *found.integers(3)][-1] if found else default

    def integers(self, name: str) -> list[int]:
        return self.attributes[name].integers(8) if name in self.attributes else []

    @property
    def scope(self) -> str:
        """The module that made this node, where the exporter recorded it."""
        for entry in self._message.messages(9):
            if entry.text(1) == "pkg.torch.onnx.name_scopes":
                return str(["", "", *re.findall(r"'([^']*)'", entry.text(2))][-2])
        steps = self._message.text(3).strip("/").split("/")[:-1]
        # A child of a Sequential is written as "/mlp/mlp.0".
        after = [*steps[1:], ""]
        return ".".join(s for s, n in zip(steps, after, strict=False) if not n.startswith(f"{s}."))


class Graph:
    """A model's graph with its subgraphs, whose names of values are taken to be one space."""

    def __init__(self, file: File, folder: Folder) -> None:
        self._file, self._folder = file, folder
        self._data_file = cache(self._open_data_file)
        self.nodes: list[Node] = []
        self.stored: dict[str, Tensor] = {}
        graphs = Message(Pages(file), (0, file.size)).messages(7)
        if not graphs:
            raise ValueError("it has no graph")
        self._add(graphs[-1], depth=0)
        self.maker = {name: node for node in self.nodes for name in node.outputs}
        self.user = {name: node for node in reversed(self.nodes) for name in node.inputs}

    def constant(self, name: str) -> Tensor | None:
        """Return an initializer, or the value of a Constant node, which then counts as stored."""
        node = self.maker.get(name)
        if name not in self.stored and node and node.op == "Constant":
            for message in (
                node.attributes["value"].messages(5) if "value" in node.attributes else ()
            ):
                self.stored[name] = self._describe(name, message)
        return self.stored.get(name)

    def _add(self, graph: Message, depth: int) -> None:
        limits.check(depth, limits.NESTING, "levels of nesting")
        limits.check(len(self.stored) + len(graph.fields[5]), limits.TENSORS, "tensors")
        limits.check(len(self.nodes) + len(graph.fields[1]), limits.TENSORS, "nodes")
        for message in graph.messages(5):
            name = message.text(8)
            if name in self.stored:  # branches may each have their own
                tensor = self._describe(f"{name}#{len(self.stored)}", message)
                self.stored[tensor.name] = replace(tensor, problem="second tensor of this name")
            else:
                self.stored[name] = self._describe(name, message)
        for sparse in graph.messages(15):
            name = sparse.messages(1)[0].text(8)
            self.stored[name] = Tensor(name, problem="sparse tensor")
        for node in map(Node, graph.messages(1)):
            self.nodes.append(node)
            for attribute in node.attributes.values() if node.op in _WITH_SUBGRAPHS else ():
                for subgraph in attribute.messages(6):
                    self._add(subgraph, depth + 1)

    def _describe(self, name: str, message: Message) -> Tensor:
        shape, [code] = tuple(message.integers(1)), message.integers(2)
        limits.check(len(shape), limits.AXES, "axes in a tensor")
        dtype = _DTYPES.get(code, f"type {code}")
        # Two 4-bit integers share a byte; such a tensor is read as its bytes.
        nibbles = dtype.endswith("int4")
        held = ((-(-math.prod(shape) // 2),), "uint8") if nibbles else (shape, dtype)
        raw = [span for field in _RAW_FIELDS for span in message.fields[field]]
        varints = [span for field in _VARINT_FIELDS for span in message.fields[field]]
        element = element_type(held[1])
        if message.integers(14) == [1]:
            where = {entry.text(1): entry.text(2) for entry in message.messages(13)}
            file, offset = self._data_file(where["location"]), int(where.get("offset", 0))
            tensor = stored_tensor(name, *held, file, offset)
        elif len(raw) == 1 and element:
            if raw[0][1] != math.prod(held[0]) * element.itemsize:
                raise ValueError(f"the shape of {name!r} does not match its length in bytes")
            tensor = stored_tensor(name, *held, self._file, raw[0][0])
        elif len(varints) == 1 and element and isinstance(varints[0], tuple):
            reader = VarintReader(self._file, varints[0], *held)
            tensor = Tensor(name, reader=reader, scattered=True)
        else:
            tensor = Tensor(name, problem="no values, or values in a form that is not read")
        return replace(tensor, shape=shape, dtype=dtype, producer="torch")

    def _open_data_file(self, location: str) -> File:
        file = self._folder.file(inside(location, self._file.label))
        # Any bytes would pass for weights, so a link may lead only to where the model itself is.
        if isinstance(file, LocalFile) and isinstance(self._file, LocalFile):
            homes = [self._file.path.parent.resolve(), self._file.path.resolve().parent]
            homes += [home for home in homes[1].parents if home.name == "blobs"]
            if not any(map(file.path.resolve().is_relative_to, homes)):
                raise outside(location, self._file.label)
        return file
