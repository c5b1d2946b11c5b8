import base64
import ssl
from pathlib import Path
from uuid import uuid4

import pytest
import trustme
from confluent_kafka.schema_registry import Schema as ConfluentSchema
from confluent_kafka.schema_registry import SchemaReference, SchemaRegistryClient
from confluent_kafka.schema_registry.common.protobuf import decimal_pb2
from google.protobuf import json_format
from google.protobuf.descriptor_pb2 import FileDescriptorProto

from streamthresh.errors import InputError, Refusal
from streamthresh.files.recording import Header, Record, to_blob, to_line
from streamthresh.records.decoder import Decoder
from streamthresh.records.paths import FieldPath
from streamthresh.records.registry import Registry
from streamthresh.records.schemas import RegistryError, Schema, Schemas, schema_id
from tests.files.support import json_lines, labelled_distances, run, write_events
from tests.records.support import FORMATS, MAPPING, StandIn, avro, avro_key, protobuf, sighting

NOON = 1798200000123
PATHS = {name: FieldPath(text) for name, text in (pair.split("=") for pair in MAPPING[1::2])}


def decoder(url, paths=PATHS):
    return Decoder(paths, schemas=Schemas(Registry(url).fetch))


def recording(path, values, schemas=()):
    records = [Record(0, offset, None, None, to_blob(value), []) for offset, value in enumerate(values)]
    header = Header(version=2 if schemas else 1, topic="pairs", partitions=1)
    path.write_bytes(b"".join(map(to_line, [header, *schemas, *records])))
    return path


@pytest.mark.parametrize("form", FORMATS)
def test_a_schema_may_refer_to_others_and_evolve_in_mid_topic(registry_url, form):
    subject = uuid4().hex
    old, new = form(registry_url, subject), form(registry_url, subject, evolved=True)
    values = [write(sighting("c1", score, NOON)) for write, score in ((old, 0.5), (new, 0.0), (old, 1.25))]
    assert schema_id(values[0]) != schema_id(values[1])
    assert [event.to_fields() for event in map(decoder(registry_url).read, values)] == [
        {"distance": score, "key": "c1", "ts": NOON} for score in (0.5, 0.0, 1.25)
    ]


def test_protobuf_that_was_registered_as_text(registry_url):
    client, subject = SchemaRegistryClient({"url": registry_url}), uuid4().hex
    camera = 'syntax = "proto3"; package site; message Camera { string id = 1; }'
    main = """syntax = "proto3"; package site;
        import "site/camera.proto"; import "google/protobuf/timestamp.proto";
        message Sighting { Camera camera = 1; Result result = 2; google.protobuf.Timestamp seen_at = 3; }
        message Result { double score = 1; }"""
    client.register_schema(f"{subject}-camera", ConfluentSchema(camera, "PROTOBUF"))
    references = [SchemaReference("site/camera.proto", f"{subject}-camera", 1)]
    number = client.register_schema(subject, ConfluentSchema(main, "PROTOBUF", references))
    value = b"\0" + number.to_bytes(4) + protobuf(registry_url, uuid4().hex)(sighting("c1", 0.5, NOON))[5:]
    assert decoder(registry_url).read(value).to_fields() == {"distance": 0.5, "key": "c1", "ts": NOON}


def test_confluents_own_protobuf_types_do_not_cost_the_record():
    fields = [
        {"name": "price", "number": 1, "type": 11, "type_name": ".confluent.type.Decimal"},
        {"name": "distance", "number": 2, "type": "TYPE_DOUBLE"},
    ]
    file = {"dependency": ["confluent/type/decimal.proto"], "message_type": [{"name": "M", "field": fields}]}
    text = base64.b64encode(json_format.ParseDict(file, FileDescriptorProto()).SerializeToString()).decode()
    price = decimal_pb2.Decimal(value=b"\1", scale=2).SerializeToString()
    value = b"\0\0\0\0\1\0" + bytes([0x0A, len(price)]) + price + b"\x11" + bytes.fromhex("000000000000e03f")
    assert Decoder(schemas=Schemas(lambda _: Schema(1, "PROTOBUF", text))).read(value).values == 0.5


def test_a_schema_cannot_name_a_file_outside_its_folder(tmp_path):
    schema = Schema(1, "PROTOBUF", "message M {}", {str(tmp_path / "a.proto"): "message A {}"})
    with pytest.raises(Refusal, match="no name for a"):
        Decoder(schemas=Schemas(lambda _: schema)).read(b"\0\0\0\0\1\0")
    assert not list(tmp_path.iterdir())


def test_a_framed_key_names_the_stream(registry_url):
    subject = uuid4().hex
    key, value = (
        avro_key(registry_url, subject)("gate-7"),
        avro(registry_url, subject)(sighting("c1", 1, NOON)),
    )
    reader = decoder(registry_url, {"distance": PATHS["distance"]})
    assert reader.read_record(key, value, None, keyed=True).key == "gate-7"


@pytest.mark.parametrize("form", FORMATS)
def test_a_record_that_is_cut_short_or_of_no_schema_is_refused(registry_url, form):
    reader, value = decoder(registry_url), form(registry_url, uuid4().hex)(sighting("c1", 0.5, NOON))
    with pytest.raises(Refusal, match="does not fit schema"):
        reader.read(value[:-3])
    with pytest.raises(Refusal, match="lacks schema 16777216"):
        reader.read(b"\0\1\0\0\0" + value[5:])
    with pytest.raises(Refusal, match="give --schema-registry"):
        Decoder().read(value)


def test_the_registry_is_asked_once_for_a_schema_and_not_for_each_bad_record(stand_in):
    reader, value = decoder(stand_in.url), avro(stand_in.url, "t")(sighting("c1", 0.5, NOON))
    stand_in.requests = 0
    for _ in range(50):
        reader.read(value)
        with pytest.raises(Refusal):
            reader.read(b"\0\1\0\0\0")
    assert stand_in.requests < 10


@pytest.mark.parametrize("status", [401, 403, 404, 429, 500, 503])
def test_a_registry_that_is_away_refuses_no_record(stand_in, status):
    reader, value = decoder(stand_in.url), avro(stand_in.url, "t")(sighting("c1", 0.5, NOON))
    stand_in.status = status
    with pytest.raises(RegistryError, match=str(status)):
        reader.read(value)
    stand_in.status = None
    assert reader.read(value).values == 0.5


@pytest.mark.parametrize("form", FORMATS)
def test_a_recording_replays_by_its_own_schemas_or_by_the_registry(stand_in, tmp_path, form):
    scores = labelled_distances(1000)[0].tolist()
    plain = write_events(tmp_path / "e.jsonl", [{"key": "c1", "distance": s, "ts": NOON} for s in scores])
    expected = run("replay", plain, "--updates", "-").stdout
    write = form(stand_in.url, "t")
    values = [write(sighting("c1", score, NOON)) for score in scores]
    bare = recording(tmp_path / "bare.jsonl", values)
    whole = recording(tmp_path / "whole.jsonl", values, [Registry(stand_in.url).fetch(schema_id(values[0]))])

    asking = ("replay", bare, *MAPPING, "--updates", "-", "--schema-registry", stand_in.url)
    assert run(*asking).stdout == expected != ""
    stand_in.status = 503
    assert "503" in run(*asking, status=2).stderr
    assert "--schema-registry" in run("fit", bare, *MAPPING, status=2).stderr
    assert run("replay", whole, *MAPPING, "--updates", "-").stdout == expected


def test_tls_and_a_login(tmp_path, monkeypatch):
    authority, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.configure_trust(tls)
    tls.verify_mode = ssl.CERT_REQUIRED
    authority.cert_pem.write_to_path(ca := tmp_path / "ca.pem")
    authority.issue_cert("reader").private_key_and_cert_chain_pem.write_to_path(cert := tmp_path / "cert.pem")
    (password := tmp_path / "password").write_text("s3cret\n")
    path = recording(tmp_path / "r.jsonl", [b'\0\0\0\0\1{"distance": 0.5}'])

    with StandIn(tls, "ann:s3cret") as server:
        server.schemas.append({"schema": "{}", "schemaType": "JSON"})
        command = ["fit", path, "--schema-registry", server.url, "--schema-registry-cert-file", cert]
        assert "CERTIFICATE_VERIFY_FAILED" in run(*command, status=2).stderr
        command += ["--schema-registry-ca-file", ca]
        assert "check the login" in run(*command, status=2).stderr
        command += ["--schema-registry-username", "ann"]
        assert (
            json_lines(run(*command, "--schema-registry-password-file", password).stdout)[0]["pairs_seen"]
            == 1
        )
        monkeypatch.setenv("STREAMTHRESH_SCHEMA_REGISTRY_PASSWORD", "s3cret")
        assert json_lines(run(*command).stdout)[0]["pairs_seen"] == 1


@pytest.mark.parametrize("url", ["127.0.0.1:8081", "https://ann:s3cret@127.0.0.1", "http://[::1"])
def test_a_url_that_will_not_do_is_refused_and_not_repeated(url):
    with pytest.raises(InputError, match="--schema-registry") as error:
        Registry(url)
    assert "s3cret" not in str(error.value)


def test_a_stored_recording_of_version_2_opens():
    updates = json_lines(
        run("fit", Path(__file__).with_name("recording-v2.jsonl"), *MAPPING, "--strict").stdout
    )
    assert [(update["key"], update["pairs_seen"], update["ts"]) for update in updates] == [
        (name, 1, NOON) for name in ("avro", "protobuf", "json_schema")
    ]
