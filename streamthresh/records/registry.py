"""Fetches schemas from a Schema Registry, by Confluent's HTTP interface."""

import ssl
import time
from pathlib import Path
from typing import Literal
from urllib.parse import quote

import httpx2
import msgspec

from streamthresh.errors import Cause, InputError, Refusal
from streamthresh.records.schemas import MAX_SCHEMAS, RegistryError, Schema

MAX_REFERENCES = 200
_TIMEOUT_SECONDS = 3.0
# A flood of bad records must not flood the registry, and a replica that lags may yet learn the id.
_DOUBT_SECONDS = 5.0
_NO_SUCH_SCHEMA = range(40401, 40404)


class _Reference(msgspec.Struct):
    name: str
    subject: str
    version: int


class _Entry(msgspec.Struct, rename="camel"):
    schema: str
    schema_type: Literal["AVRO", "PROTOBUF", "JSON"] | None = None
    references: list[_Reference] | None = None


class _Failure(msgspec.Struct):
    error_code: int


class Registry:
    """Only the registry's word that a schema does not exist is a `Refusal`. All else is `RegistryError`."""

    def __init__(
        self,
        url: str,
        username: str | None = None,
        password: str | None = None,
        ca_file: Path | None = None,
        cert_file: Path | None = None,
        key_file: Path | None = None,
        key_password: str | None = None,
    ) -> None:
        try:
            address = httpx2.URL(url)
        except httpx2.InvalidURL:
            address = httpx2.URL()
        if address.scheme not in ("http", "https") or not address.host:
            raise InputError("--schema-registry needs a URL that starts with http:// or https://")
        if address.userinfo:
            raise InputError(
                "`ps` shows a login in the registry's URL; give --schema-registry-username instead"
            )
        if (username is None) != (password is None):
            raise InputError("a login to the Schema Registry needs both a user name and a password")
        if address.scheme == "http" and (ca_file or cert_file):
            raise InputError("the registry's certificates need a URL that starts with https://")
        try:
            tls = ssl.create_default_context(cafile=ca_file)
            if cert_file:
                tls.load_cert_chain(cert_file, key_file, key_password or "")  # None would prompt for it.
        except OSError as error:
            raise InputError(f"the Schema Registry's certificates cannot be loaded: {error}") from None
        login = None if username is None or password is None else (username, password)
        self._url = url
        self._client = httpx2.Client(base_url=address, auth=login, verify=tls, timeout=_TIMEOUT_SECONDS)
        self._missing: dict[int, float] = {}

    def fetch(self, number: int) -> Schema:
        unknown = Refusal(
            Cause.MALFORMED, f"the Schema Registry lacks schema {number}, or one that it refers to"
        )
        if time.monotonic() < self._missing.get(number, 0):
            raise unknown
        references: dict[str, str] = {}
        try:
            entry = self._get(f"schemas/ids/{number}")
            if entry.schema_type != "JSON":
                self._gather(entry, references, set())
        except LookupError:
            if len(self._missing) == MAX_SCHEMAS:
                self._missing.clear()
            self._missing[number] = time.monotonic() + _DOUBT_SECONDS
            raise unknown from None
        return Schema(number, entry.schema_type or "AVRO", entry.schema, references)

    def _gather(self, entry: _Entry, texts: dict[str, str], seen: set[str]) -> None:
        for reference in entry.references or ():
            if reference.name in seen:
                continue
            seen.add(reference.name)
            if len(seen) > MAX_REFERENCES:
                raise Refusal(Cause.TOO_LARGE, f"the schema refers to over {MAX_REFERENCES} others")
            needed = self._get(f"subjects/{quote(reference.subject, safe='')}/versions/{reference.version}")
            self._gather(needed, texts, seen)
            texts[reference.name] = needed.schema

    def _get(self, path: str) -> _Entry:
        try:
            # `serialized` concerns Protobuf alone. A schema that was deleted softly may still have records.
            response = self._client.get(path, params={"format": "serialized", "deleted": "true"})
        except httpx2.HTTPError as error:
            raise RegistryError(f"the Schema Registry at {self._url} cannot be reached: {error}") from None
        try:
            if response.is_success:
                return msgspec.json.decode(response.content, type=_Entry)
            if msgspec.json.decode(response.content, type=_Failure).error_code in _NO_SUCH_SCHEMA:
                raise LookupError(path)
        except (msgspec.DecodeError, UnicodeDecodeError):
            pass
        advice = "; check the login" if response.status_code in (401, 403) else ""
        raise RegistryError(
            f"the Schema Registry at {self._url} answered {path} with {response.status_code} "
            f"{response.reason_phrase}, and no schema{advice}"
        )
