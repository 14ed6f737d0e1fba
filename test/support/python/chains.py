"""Chains of backward-compatible changes to a schema, and whether a table holds each event's values exactly."""

import json
import pickle
from base64 import b64encode
from copy import deepcopy
from decimal import Decimal
from fractions import Fraction
from itertools import count
from pathlib import Path
from random import Random

from avro_model import branch_of
from avro_random import encoder, linked, random_value
from readers import read

SCALARS = ["null", "boolean", "int", "int", "long", "float", "float", "string", "bytes"]
PROMOTIONS = {"int": ["long", "float", "double"], "long": ["float", "double"], "float": ["double"]}
PROMOTIONS |= {"string": ["bytes"], "bytes": ["string"]}


class Chain:
    """A field's name is its number, and then how often it has been renamed."""

    def __init__(self, seed):
        self.rng, self.numbers = Random(seed), count()
        self.schema = self.record(0, 6) | {"name": "Event"}

    def field(self, kind):
        return {"name": f"f{next(self.numbers)}_0", "type": kind}

    def record(self, depth, size):
        fields = [self.field(self.any_type(depth + 1)) for _ in range(size)]
        return {"type": "record", "name": f"R{next(self.numbers)}", "fields": fields}

    def single(self, depth):
        rng = self.rng
        digits = rng.choice([4, 9, 12, 18])
        makers = [lambda: rng.choice(SCALARS)] * 5 + [
            lambda: {"type": "bytes", "logicalType": "decimal", "precision": digits, "scale": rng.randint(0, 3)}
        ]
        nested = [
            lambda: self.record(depth, rng.randint(0, 3)),
            lambda: {"type": "array", "items": self.any_type(depth + 1)},
            lambda: {"type": "map", "values": self.any_type(depth + 1)},
        ]
        return rng.choice(makers + nested * (depth < 3))()

    def any_type(self, depth):
        kind = self.single(depth)
        return ["null", kind] if kind != "null" and self.rng.random() < 0.4 else kind

    def changed(self, part, others=None):
        """`others` are the other branches, if it is one of a union."""
        rng, changes = self.rng, self.rng.random() < 0.2
        if isinstance(part, list):
            for at, branch in enumerate(part):
                part[at] = self.changed(branch, part[:at] + part[at + 1 :])
            return self.joined(part) if changes and rng.random() < 0.3 else part
        if changes and others is None and (part == "null" or rng.random() < 0.25):
            return self.joined([part])
        if isinstance(part, str):
            wider = [each for each in PROMOTIONS.get(part, []) if each not in map(kind_of, others or [])]
            return rng.choice(wider) if changes and wider else part
        if "logicalType" in part and changes:
            scale, whole = rng.choice([0, 2]), rng.choice([0, 1, 9])
            return part | {"precision": part["precision"] + scale + whole, "scale": part["scale"] + scale}
        for key in part.keys() & {"items", "values"}:
            part[key] = self.changed(part[key])
        if "fields" in part:
            self.change_fields(part["fields"])
        return part

    def joined(self, branches):
        branch = self.single(2)
        return branches + [branch] * (kind_of(branch) not in map(kind_of, branches))

    def change_fields(self, fields):
        rng = self.rng
        for field in fields:
            field["type"] = self.changed(field["type"])
            if rng.random() < 0.05:
                number, times = field["name"].split("_")
                field |= {"name": f"{number}_{int(times) + 1}", "aliases": [*field.get("aliases", []), field["name"]]}
        if len(fields) > 1 and rng.random() < 0.1:
            fields.pop(rng.randrange(len(fields)))
        if rng.random() < 0.25:
            kind = self.single(2)
            fields.append(self.field(["null", kind] if kind != "null" else kind) | {"default": None})

    def versions(self, length):
        for _ in range(length):
            yield deepcopy(self.schema)
            self.change_fields(self.schema["fields"])


def kind_of(part):
    return part if isinstance(part, str) else part.get("name", part["type"])


def make_chain(folder, seed, length, events):
    """Each version's events are mostly its own, and some are of the writers before it. They are numbered by their keys."""
    chain, rng = Chain(seed), Random(seed)
    schemas = list(chain.versions(length))
    writers = [(linked(schema), encoder(schema)) for schema in schemas]
    values, steps = [], []
    for at, schema in enumerate(schemas):
        sent = []
        for _ in range(events):
            version = at if rng.random() < 0.8 else rng.randint(0, at)
            node, encode = writers[version]
            value = random_value(rng, node)
            sent.append({"version": version, "key": str(len(values)), "body": b64encode(encode(value)).decode()})
            values.append((node, value))
        steps.append({"schema": schema, "events": sent})
    Path(folder, f"chain{seed}.values").write_bytes(pickle.dumps(values))
    return steps


def holds(column, cell, node, value):
    """Whether the cell has just that value, whatever type the column has come to have."""
    kind = node["type"]
    if kind == "union":
        return holds(column, cell, branch_of(node, value[0]), value[1])
    if kind == "null" or cell is None:
        return kind == "null" and cell is None
    fields = column.get("fields", []) if isinstance(column, dict) else []
    if fields and "sluice.branch" in fields[0]["metadata"]:
        filled = [field for field in fields if cell[field["name"]] is not None]
        return len(filled) == 1 and holds(filled[0]["type"], cell[filled[0]["name"]], node, value)
    if kind == "record":
        if cell is True:
            return not node["fields"]
        written = {name.split("_")[0]: (inner, value[name]) for name, inner in node["fields"]}
        nothing = ({"type": "null"}, None)
        own = [field for field in fields if not field["name"].startswith(("_", "bucket"))]
        found = [holds(f["type"], cell[f["name"]], *written.pop(f["name"].split("_")[0], nothing)) for f in own]
        return all(found) and not written
    if kind == "array":
        return len(cell) == len(value) and all(holds(column["elementType"], a, node["items"], b) for a, b in zip(cell, value))
    if kind == "map":
        return [key for key, _ in cell] == list(value) and all(holds(column["valueType"], a, node["items"], value[key]) for key, a in cell)
    if "logicalType" in node:
        return Fraction(Decimal(cell)) == Fraction(int.from_bytes(value, "big", signed=True), 10 ** node["scale"])
    if kind in ("string", "bytes"):
        return as_bytes(cell) == as_bytes(value)
    # Python compares integers with floats exactly.
    return type(cell) in ([bool] if kind == "boolean" else [int, float]) and (cell == value or (cell != cell and value != value))


def as_bytes(text):
    return text.encode() if isinstance(text, str) else text


def inexact_rows(folder, seed, path):
    from deltalake import DeltaTable

    values = pickle.loads(Path(folder, f"chain{seed}.values").read_bytes())
    table = DeltaTable(path)
    schema, rows = json.loads(table.schema().to_json()), table.to_pyarrow_table().to_pylist()
    keys = sorted(int(row["_key"]) for row in rows)
    if keys != list(range(len(values))) or len(read(path, "duckdb")) != len(values):
        return [f"seed {seed}: {len(keys)} rows of {len(values)}"]
    wrong = [row for row in rows if not holds(schema, row, *values[int(row["_key"])])]
    return [f"seed {seed}: {row!r}, not {values[int(row['_key'])][1]!r}" for row in wrong[:1]]
