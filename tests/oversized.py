"""Small files that declare more than the limits allow, and what each one's refusal says."""

import io
import json
import pickle
import struct
import zipfile

import h5py
import numpy as np

from nnvitals.sources import limits


def _safetensors(header):
    return struct.pack("<Q", len(header)) + header


def _zipped(name, content):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED, True, 1) as archive:
        archive.writestr(name, content)
    return buffer.getvalue()


def _npy(shape):
    header = {"descr": "<f4", "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(buffer := io.BytesIO(), header)
    return buffer.getvalue()


def _hdf5(fill):
    with h5py.File(buffer := io.BytesIO(), "w") as root:
        fill(root)
    return buffer.getvalue()


def _gguf(tensors, keys, rest=b""):
    return b"GGUF" + struct.pack("<IQQ", 3, tensors, keys) + rest


def _many_tensors():
    entry = {"dtype": "F32", "shape": [0], "data_offsets": [0, 0]}
    return json.dumps(dict.fromkeys(map(str, range(limits.TENSORS + 1)), entry)).encode()


def _nested_lists(depth):
    return b"\x80\x02" + b"]" * depth + b"a" * (depth - 1) + b"."


_KEY = struct.pack("<Q", 1) + b"k"
FILES = {
    "safetensors header": (lambda: struct.pack("<Q", 2**31) + b"{}", "bytes in its header"),
    "safetensors count": (lambda: _safetensors(_many_tensors()), "100,000 tensors"),
    "safetensors values": (lambda: _safetensors(b'{"a":[' + b"[]," * 2**22 + b"0]}"), "values"),
    "safetensors nesting": (lambda: _safetensors(b'{"a":' + b"[" * 10**5), "not valid JSON"),
    "pickle nesting": (lambda: _nested_lists(10**5), "levels of nesting"),
    "pickle steps": (lambda: b"\x80\x02" + b"]" * 2 * limits.HEADER_STEPS, "operations"),
    "pickle width": (lambda: pickle.dumps([[]] * 900_000), "tensors and containers"),
    "pickle length": (lambda: b"\x80\x04\x8e" + struct.pack("<Q", 2**40), "past a limit"),
    "pickle memo": (lambda: b"\x80\x02Nr\xff\xff\xff\xff.", "no tensors"),
    "zip expansion": (lambda: _zipped("a/data.pkl", pickle.dumps(bytes(2**27))), "expands"),
    "gguf count": (lambda: _gguf(2**40, 0), "100,000 tensors"),
    "gguf name": (lambda: _gguf(1, 0, struct.pack("<Q", 2**40)), "past a limit"),
    "gguf array": (lambda: _gguf(0, 1, _KEY + struct.pack("<IIQ", 9, 8, 2**40)), "values"),
    "gguf nesting": (
        lambda: _gguf(0, 1, _KEY + b"\x09\0\0\0" + struct.pack("<IQ", 9, 1) * 10**4),
        "levels of nesting",
    ),
    "onnx fields": (lambda: b"\x08\x08" + b"\x12\0" * 2 * limits.HEADER_STEPS, "fields"),
    "onnx length": (lambda: b"\x08\x08\x3a" + b"\xff" * 6 + b"\x01", "truncated"),
    "msgpack nesting": (lambda: b"\x81\xa1a" * 10**4, "levels of nesting"),
    "msgpack count": (lambda: b"\xdf\x7f\xff\xff\xff\xa1a", "entries"),
    "npy size": (lambda: _npy((2**20, 2**20)), "truncated"),
    "npz size": (lambda: _zipped("a.npy", _npy((2**20, 2**20))), "truncated"),
    "hdf5 size": (
        lambda: _hdf5(lambda root: root.create_dataset("a", (2**17, 2**17), "f", chunks=(8, 8))),
        "expands",
    ),
    "hdf5 nesting": (lambda: _hdf5(lambda root: root.create_group("a/" * 300)), "nesting"),
    "hdf5 link": (
        lambda: _hdf5(lambda root: root.update(a=h5py.ExternalLink("other.h5", "a"))),
        "outside its folder",
    ),
    "hdf5 storage": (
        lambda: _hdf5(lambda root: root.create_dataset("a", (8, 8), "f", external="other")),
        "outside its folder",
    ),
}
