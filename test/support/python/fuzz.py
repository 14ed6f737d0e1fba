"""Makes cases and judges their landings, for test/support/fuzz: a line of JSON in, and one out."""

import json
import os
import sys
import traceback
from base64 import b64decode
from importlib import import_module
from pathlib import Path

import fuzz_cases
from fuzz_cases import SKIPPED, encoded
from fuzz_partitions import partition_value
from fuzz_tables import read_landing

MOST_PROBLEMS = 3


def make(folder, kind, seed, options):
    """Leaves what is to be landed in case.json."""
    cases = import_module(f"{kind}_cases") if kind in ("protobuf", "json") else fuzz_cases
    case = getattr(cases, f"{kind}_case")(seed, **options)
    events = [
        [encoded(e.key), encoded(e.value), [[encoded(name), encoded(value)] for name, value in e.headers], e.timestamp]
        for e in case.events
        if not case.parts
    ]
    plan = case.settings | {
        "dataset": case.dataset,
        "pinned": None if case.pinned is None else json.dumps(case.pinned),
        "schemas": {each.id: getattr(each, "registered", each.text) for each in [*case.writers, case.key_writer] if each},
        "events": events,
        "order": case.order,
        "files": [case.container(part, Path(folder, f"{at}.avro")) for at, part in enumerate(case.parts)],
    }
    Path(folder, "case.json").write_text(json.dumps(plan))
    return case


def outcomes_in(path):
    """Rows and letters by (file or topic, offset), and the problems that show without the case."""
    landing = json.loads(Path(f"{path}.json").read_text())
    rows, problems = read_landing(landing, Path(f"{path}.bin").read_bytes())
    topics = {topic: at for at, topic in enumerate(landing["topics"])}
    placed = [((topics[row["_topic"]], int(row["_offset"])), row) for row in rows]
    placed += [((topics[each["topic"]], int(each["offset"])), Letter(each)) for each in landing["letters"]]
    outcomes = dict(placed)
    return outcomes, problems + ["an event has landed twice"] * (len(outcomes) < len(placed)), landing


class Letter:
    def __init__(self, letter):
        self.cause, self.key, self.value = letter["cause"], letter["key"], letter["value"]

    def __eq__(self, other):
        return isinstance(other, Letter) and vars(self) == vars(other)

    def __repr__(self):
        return f"a letter {json.dumps(self.cause)}"


def difference(got, wanted):
    if isinstance(got, dict) and isinstance(wanted, dict):
        name = next(name for name in [*wanted, *got] if wanted.get(name, ...) != got.get(name, ...))
        return f"{name} is {got.get(name, 'no column')!r:.2000}, not {wanted.get(name, 'no column')!r:.2000}"
    say = lambda each: "a row" if isinstance(each, dict) else f"a letter {sorted(each)}" if isinstance(each, set) else each
    return f"it is {say(got) or 'nowhere'}, not {say(wanted) or 'skipped'}"


def wrong_outcome(case, event, offset, got):
    wanted = event.wanted(got) if callable(event.wanted) else event.wanted
    if isinstance(wanted, set) and isinstance(got, Letter):
        # A file's record may be a damaged block, whose letter has the block's bytes.
        if case.parts:
            return None
        if [each and b64decode(each) or None for each in (got.key, got.value)] != [event.key or None, event.value or None]:
            return "its letter has other bytes"
        return None if got.cause["code"] in wanted else difference(got, wanted)
    if isinstance(wanted, dict) and isinstance(got, dict):
        wanted = wanted | {"_topic": got["_topic"], "_partition": 0, "_offset": str(offset), "_epoch": 0}
        if case.parts:
            wanted["_schema_id"] = got["_schema_id"]
        for spec in case.dataset["partitionBy"]:
            wanted[spec["name"]] = partition_value(spec, case.sources[spec["source"]], wanted)
    return None if wanted == got else difference(got, wanted)


def describe(case, event, place, problem):
    hexed = lambda content: "null" if content is None else content.hex() or "empty"
    lines = {
        place: problem,
        "schema": event.writer.text,
        "value": hexed(event.value),
        "key": hexed(event.key),
        "headers": [(hexed(name), hexed(value)) for name, value in event.headers],
        "key's schema": case.key_writer and case.key_writer.text,
        "pinned schema": case.pinned is not None and json.dumps(case.pinned),
        "dataset": json.dumps(case.dataset | case.settings),
    }
    return "\n  ".join(f"{name}: {line}" for name, line in lines.items() if line)


def check(case, path, other_path):
    outcomes, problems, landing = outcomes_in(path)
    others, _, other_landing = outcomes_in(other_path) if other_path else (outcomes, [], landing)
    case.columns = (landing["schema"] or {}).get("fields", [])
    counts = {"rows": 0, "letters": len(landing["letters"]), "files": len(landing["files"])}
    counts["rows"] = len(outcomes) - counts["letters"]
    # Whether a late field comes before the partition columns depends on where the first batch ends.
    columns, other_columns = (
        {field["name"]: field for field in (each["schema"] or {}).get("fields", [])} for each in (landing, other_landing)
    )
    if columns != other_columns:
        problems.append(f"the columns are {landing['schema']}, and {other_landing['schema']} in the other build")
    for at, part in enumerate(case.parts or [case.order]):
        for offset, index in enumerate(part):
            event, other = case.events[index], others.get((at, offset), SKIPPED)
            got = outcomes.pop((at, offset), SKIPPED)
            problem = wrong_outcome(case, event, offset, got)
            if not problem and other_path and got != other:
                problem = f"unlike in the other build, {difference(got, other)}"
            if problem and len(problems) < MOST_PROBLEMS:
                problems.append(describe(case, event, f"offset {offset}" + f" of file {at}" * bool(case.parts), problem))
    problems += [f"no event was sent at {place}" for place in outcomes]
    counts |= {"events": len(case.order), "distinct": len(case.events)}
    return {"problems": problems[:MOST_PROBLEMS], "counts": counts, "stricter": case.stricter}


for line in sys.stdin:
    request, reply = json.loads(line), {}
    try:
        if "make" in request:
            made = make(*request["make"])
        elif "describe" in request:
            offset, problem = request["describe"]
            reply = {"text": describe(made, made.events[made.order[offset]], f"offset {offset}", problem)}
        else:
            reply = check(made, *request["check"])
    except Exception:
        reply = {"error": traceback.format_exc()}
    print(json.dumps(reply), flush=True)
# pyarrow's threads can abort the interpreter as it shuts down.
os._exit(0)
