import msgspec
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamthresh import events
from streamthresh.errors import Cause, Refusal
from streamthresh.updates import StreamId
from tests.core.traffic import pipeline, seeded

many = settings(seeded, max_examples=200)


@pytest.mark.parametrize("binary", [False, True])
@pytest.mark.parametrize(
    ("kind", "values", "size"),
    [
        ("distance", 3, 1),
        ("similarity", np.array([0.5, -0.25], np.float32), 2),
        ("embeddings", np.arange(6.0).reshape(2, 3), 1),
        ("embeddings", np.arange(24, dtype=">i2").reshape(3, 4, 2).T, 4),
    ],
)
def test_both_forms_carry_the_same_event(kind, values, size, binary):
    fields = {kind: values, "key": "k", "model": 7, "ts": 5, "id": {"a": [1]}, "unknown": [1]}
    event = events.decode(events.encode(fields, binary), key="the record's", ts=9)
    assert (event.kind, event.size, event.stream, event.ts, event.id) == (
        kind,
        size,
        ("k", "7"),
        5,
        {"a": [1]},
    )
    assert np.ravel(event.values).tolist() == np.ravel(values).tolist()
    assert np.array_equal(events.from_fields(event.to_fields()).values, event.values)


def test_the_record_supplies_key_and_time():
    assert events.decode(b'{"distance": 1}').stream == ("default", None)
    event = events.decode(b'{"distance": 1}', key="gate", ts=9)
    assert (event.key, event.ts) == ("gate", 9)


def packed(field, dtype, shape, data):
    return msgspec.msgpack.encode({field: {"dtype": dtype, "shape": shape, "data": data}})


REFUSED = {
    "tombstone": (None, Cause.TOMBSTONE),
    "empty": (b"", Cause.MALFORMED),
    "text": (b"hello", Cause.MALFORMED),
    "not an object": (b"[1]", Cause.INVALID),
    "no pair": (b'{"key": "k"}', Cause.INVALID),
    "two kinds": (b'{"distance": 1, "similarity": 1}', Cause.INVALID),
    "a quoted number": (b'{"distance": "1"}', Cause.INVALID),
    "a boolean": (b'{"distance": true}', Cause.INVALID),
    "NaN": (b'{"distance": NaN}', Cause.NOT_FINITE),
    "overflow": (b'{"distance": 1e999}', Cause.NOT_FINITE),
    "binary NaN": (msgspec.msgpack.encode({"distance": float("nan")}), Cause.NOT_FINITE),
    "packed NaN": (packed("distance", "float32", [1], b"\xff" * 4), Cause.NOT_FINITE),
    "past float32": (b'{"embeddings": [[1e300], [1]]}', Cause.NOT_FINITE),
    "empty batch": (b'{"distance": []}', Cause.WRONG_SHAPE),
    "ragged": (b'{"embeddings": [[1, 2], [1]]}', Cause.WRONG_SHAPE),
    "three sides": (b'{"embeddings": [[1], [1], [1]]}', Cause.WRONG_SHAPE),
    "short bytes": (packed("distance", "float32", [2], b"1234"), Cause.WRONG_SHAPE),
    "object dtype": (packed("distance", "object", [1], b"12345678"), Cause.INVALID),
    "few subjects": (b'{"distance": [1, 2], "subject": ["a"]}', Cause.WRONG_SHAPE),
    "long batch": (events.encode({"distance": [0] * (events.MAX_BATCH + 1)}), Cause.TOO_LARGE),
    "long vector": (events.encode({"embeddings": np.ones((2, events.MAX_DIMENSION + 1))}), Cause.TOO_LARGE),
    "long key": (events.encode({"distance": 1, "key": "k" * 257}), Cause.TOO_LARGE),
    "large record": (b" " * (events.MAX_RECORD_BYTES + 1), Cause.TOO_LARGE),
    "deep": (b'{"distance": 1, "x": ' + b"[" * 100_000 + b"]" * 100_000 + b"}", Cause.TOO_LARGE),
}


@pytest.mark.parametrize("name", REFUSED)
def test_refusals_name_their_cause(name):
    payload, cause = REFUSED[name]
    with pytest.raises(Refusal) as refusal:
        events.decode(payload)
    assert refusal.value.cause == cause


anything = st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers(-(2**63), 2**63) | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["dtype", "shape"]), inner),
    max_leaves=8,
)


@many
@given(
    kind=st.sampled_from(events.KINDS),
    values=anything | st.lists(st.lists(st.floats(), min_size=2, max_size=2), min_size=2, max_size=2),
    rest=st.dictionaries(st.sampled_from(events.WireEvent.__struct_fields__), anything, max_size=2),
    binary=st.booleans(),
)
def test_an_event_is_taken_or_refused_whole(kind, values, rest, binary):
    running = pipeline()
    try:
        event = events.decode(events.encode({kind: values} | rest, binary))
        running.add(event)
    except Refusal:
        assert not running.streams
    else:
        assert running.streams[event.stream].pairs_seen == (0 if event.reference else event.size)


@many
@given(key=st.text("a/%2F5", min_size=1), model=st.none() | st.text("a/%2F5", min_size=1))
def test_a_record_key_names_one_stream(key, model):
    assert StreamId.from_record_key(StreamId(key, model).record_key) == (key, model)
