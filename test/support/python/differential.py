"""Makes events with fastavro, and later compares the tables with what they should hold."""

import pickle
from base64 import b64encode
from pathlib import Path
from random import Random

from avro_model import Refused, decode_strictly, row
from avro_random import encoder, linked, mutated, random_schema, random_value
from readers import joining_nanos, lossless_rows, read


def make_case(folder, name, seed, events, pinned=False, schema=None):
    """A third of the bodies are mutated. Leaves the rows that must land in the folder, by offset."""
    rng = Random(seed)
    schema = schema or random_schema(rng)
    node, encode = linked(schema), encoder(schema)
    bodies, rows = [], {}
    for offset in range(events):
        value = random_value(rng, node)
        body = encode(value)
        if offset > 0 and rng.random() < 1 / 3:
            body = mutated(rng, body)
            try:
                rows[offset] = row(node, decode_strictly(node, body), pinned)
            except Refused:
                pass
        else:
            rows[offset] = row(node, value, pinned)
        bodies.append(b64encode(body).decode())
    Path(folder, f"{name}.rows").write_bytes(pickle.dumps(rows))
    return {"schema": schema, "bodies": bodies, "refused": [at for at in range(events) if at not in rows]}


def make_versions(seed, count):
    """Unrelated schemas that share their names, so that every kind of type meets every kind of column."""
    rng = Random(seed)
    schemas = [random_schema(rng, narrow=True) for _ in range(count)]
    bodies = lambda schema: [b64encode(encoder(schema)(random_value(rng, linked(schema)))).decode() for _ in range(10)]
    return [{"schema": schema, "bodies": bodies(schema)} for schema in schemas]


def differences(folder, name, reader):
    wanted = pickle.loads(Path(folder, f"{name}.rows").read_bytes())
    try:
        table = read(f"{folder}/lake/{name}", reader)
    except Exception as error:
        return [f"{name}, {reader}: {error}"]
    offsets = table["_offset"].to_pylist()
    if sorted(offsets) != list(wanted):
        return [f"{name}, {reader}: the offsets differ in {sorted(set(offsets) ^ set(wanted))}"]
    return [
        f"{name}, {reader}, offset {offset}, {column}: {got.get(column, 'no column')!r}, not {value!r}"[:1000]
        for offset, got in zip(offsets, joining_nanos(lossless_rows(table)))
        for column, value in wanted[offset].items()
        if value != got[column]
    ][:1]
