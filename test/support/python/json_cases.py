"""A seed's JSON events: inferred, with a JSON Schema, or pinned; and what each must become."""

import json
from functools import partial
from types import SimpleNamespace

from fuzz_cases import START, Case, Event, framed, text_maker
from json_oracle import Judge, Misfit, Refused, parsed
from json_random import SCALARS, Speller, as_avro, as_json_schema, mutated, random_type

ANY_CAUSE = {"MALFORMED_BODY", "SCHEMA_MISMATCH", "LIMIT_EXCEEDED"}
ADDED = ["_topic", "_partition", "_offset", "_epoch", "_timestamp", "_key", "_schema_id", "_tombstone"]
PINNED = ["int", "float", "float", "decimal(9,2)", "decimal(18,0)", "decimal(38,10)"]
# These start a framing, which the dataset would take them for.
PREFIXES = (b"\0", b"\1", b"\3", b"\xc3\x01")


def keys_by_path(kind, path=""):
    if isinstance(kind, str):
        return {}
    form, inner = kind
    if form != "object":
        return keys_by_path(inner, path + ("[]" if form == "array" else "{}"))
    return {path: set(inner)} | {at: keys for key in inner for at, keys in keys_by_path(inner[key], f"{path}.{key}").items()}


def outcome(case, judge, value, got):
    """A row must hold the value, and a letter must be of one that the columns cannot hold."""
    fields = [field for field in case.columns if field["name"] not in ADDED]
    is_row = isinstance(got, dict)
    try:
        judge.check(value, {"type": "struct", "fields": fields}, {}, "", got if is_row else ...)
    except Misfit as misfit:
        is_kept = case.dataset["typeConflicts"] == "keep" and getattr(got, "cause", {}).get("kind") == "type-conflict"
        return f"right: {misfit}" if is_row else {} if is_kept else ANY_CAUSE
    return got if is_row else {}


def json_case(seed, most=400):
    case = Case(seed)
    rng = case.rng
    way = rng.choice(["inferred", "inferred", "envelope", "schema", "schema", "pinned"])
    scalars = SCALARS + {"schema": ["any"], "pinned": PINNED}.get(way, [])
    kind = random_type(rng, scalars, has_maps=way in ("schema", "pinned"))
    definitions = {}
    schema = as_json_schema(rng, kind, definitions) | {"$defs": definitions}
    writer = SimpleNamespace(id=1, text=json.dumps(schema if way == "schema" else {}))
    writer.registered = {"format": "json", "text": writer.text, "references": []}
    ignores = way == "pinned" or (way == "schema" and rng.random() < 0.3)
    case.writers, case.pinned = [writer], as_avro(kind) if way == "pinned" else None
    case.dataset |= {"parser": "json", "unknownFields": "ignore" if ignores else "fail"}
    case.dataset["typeConflicts"] = rng.choice(["fail", "keep"])
    case.settings["sliceSize"] = rng.choice([7, 500])
    judge = Judge((keys_by_path(kind) if ignores else {}).get)
    speller, rate, size = Speller(rng, text_maker(rng)), rng.choice([0, 0.3, 0.5]), 0
    starts_full = rng.random() < 0.7
    while len(case.events) < most and size < 400 * most:
        is_full = starts_full and not case.events
        body = speller.value(kind, is_full).encode()
        while not is_full and rng.random() < rate:
            body = mutated(rng, body)
        if way == "envelope":
            body = rng.choice([b'{"schema":null,"payload":%s}'] * 9 + [b'{"payload": %s, "schema": null}', b"%s"]) % body
        if body.startswith(PREFIXES):
            continue
        try:
            value = parsed(body)
            if way != "schema" and isinstance(value, dict) and set(value) == {"schema", "payload"} and value["schema"] is None:
                value = value["payload"]
            wanted = partial(outcome, case, judge, value) if isinstance(value, dict) else ANY_CAUSE
        except (ValueError, RecursionError):
            wanted = ANY_CAUSE
        except Refused as reason:
            case.stricter[str(reason)] += 1
            wanted = ANY_CAUSE
        case.events.append(Event(writer, None, framed(1, body) if way == "schema" else body, [], START, wanted))
        size += len(body)
    case.order = list(range(len(case.events)))
    return case
