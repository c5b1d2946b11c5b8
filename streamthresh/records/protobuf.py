"""Protobuf messages as plain data, by a schema that is known only at run time."""

import base64
import re
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from google.protobuf import descriptor_pool, json_format, message_factory
from google.protobuf.descriptor_pb2 import DescriptorProto, FileDescriptorProto, FileDescriptorSet

_MAIN = "streamthresh-record.proto"
_RELATIVE_PATH = re.compile(r"(\w[\w.-]*/)*\w[\w.-]*")
_BASE64 = re.compile(r"[A-Za-z0-9+/]*=*")
# Schemas import these files, and those under confluent/, without a reference: registries know them.
_GOOGLE_FILE = re.compile(r"google/(protobuf|type)/\w+\.proto")


class ProtobufCodec:
    """Schemas are serialized descriptors in base64, or `.proto` text where a registry has only that."""

    def __init__(self, text: str, references: Mapping[str, str]) -> None:
        texts = {**references, _MAIN: text}
        serialized = all(map(_BASE64.fullmatch, texts.values()))
        self._files = dict(_deserialize(texts) if serialized else _compile(texts))
        self._pool = descriptor_pool.DescriptorPool()
        self._added: set[str] = set()
        self._add(_MAIN)
        self._classes: dict[tuple[int, ...], Any] = {}

    def __call__(self, data: bytes) -> Any:
        place, body = _split_place(data)
        if place not in self._classes:
            self._classes[place] = self._message_class(place)
        return json_format.MessageToDict(
            self._classes[place].FromString(body),
            always_print_fields_with_no_presence=True,  # A distance of 0 is not on the wire.
            preserving_proto_field_name=True,
            descriptor_pool=self._pool,
        )

    def _add(self, name: str) -> None:
        if name in self._added:
            return
        self._added.add(name)
        if name not in self._files and _GOOGLE_FILE.fullmatch(name):
            module = import_module(name.removesuffix(".proto").replace("/", ".") + "_pb2")
            self._files[name] = FileDescriptorProto.FromString(module.DESCRIPTOR.serialized_pb)
        file = self._files[name]
        _blind_to_confluent(file.message_type)
        for needed in file.dependency:
            if needed.startswith("confluent/"):
                self._files.setdefault(needed, FileDescriptorProto(name=needed))
            self._add(needed)
        self._pool.Add(file)

    def _message_class(self, place: tuple[int, ...]) -> Any:
        file = self._files[_MAIN]
        names, messages = [file.package], file.message_type
        for index in place:
            names.append(messages[index].name)
            messages = messages[index].nested_type
        return message_factory.GetMessageClass(
            self._pool.FindMessageTypeByName(".".join(filter(None, names)))
        )


def _split_place(data: bytes) -> tuple[tuple[int, ...], bytes]:
    """The frame ends with the message's place in its file: a count, then indices. None means the first."""
    numbers: list[int] = []
    number = shift = 0
    for position, byte in enumerate(data[:256], 1):
        number, shift = number | (byte & 0x7F) << shift, shift + 7
        if byte < 0x80:
            numbers.append(number >> 1)  # These varints are zigzag-coded, and never negative.
            number = shift = 0
            if len(numbers) > numbers[0]:
                return tuple(numbers[1:]) or (0,), data[position:]
    raise ValueError("the frame does not say which message follows")


def _blind_to_confluent(messages: Sequence[DescriptorProto]) -> None:
    """Confluent's own types, such as its decimals, are read as the bytes that they are on the wire."""
    for message in messages:
        _blind_to_confluent(message.nested_type)
        for field in message.field:
            if field.type_name.lstrip(".").startswith("confluent."):
                field.ClearField("type_name")
                field.type = field.TYPE_BYTES


def _deserialize(texts: Mapping[str, str]) -> Iterator[tuple[str, FileDescriptorProto]]:
    for name, text in texts.items():
        file = FileDescriptorProto.FromString(base64.b64decode(text))
        file.name = name
        yield name, file


def _compile(texts: Mapping[str, str]) -> Iterator[tuple[str, FileDescriptorProto]]:
    with TemporaryDirectory() as folder:
        for name, text in texts.items():
            if not _RELATIVE_PATH.fullmatch(name):
                raise ValueError(f"{name!r} is no name for a .proto file")
            (path := Path(folder, name)).parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text, encoding="utf-8")
        protoc = [sys.executable, "-Pm", "grpc_tools.protoc", "--include_imports", "--descriptor_set_out=set"]
        done = subprocess.run([*protoc, "-I.", _MAIN], cwd=folder, capture_output=True, text=True)
        if done.returncode:
            raise ValueError(done.stderr.strip())
        files = FileDescriptorSet.FromString(Path(folder, "set").read_bytes()).file
    return ((file.name, file) for file in files)
