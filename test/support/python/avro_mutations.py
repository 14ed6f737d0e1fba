"""Changes to an event's bytes. Some leave it good, so that what must be accepted is tried too."""

from avro_model import Costly, Refused, decode_strictly
from avro_random import mutated

# Continuations alone, overlong forms, surrogates, past U+10FFFF, bytes that never occur, cut off, wrongly continued.
BAD_UTF8 = [
    bytes.fromhex(each)
    for each in """80 bf c3a9a9  c080 c1bf e08080 e09fbf f0808080 f08fbfbf  eda080 edbfbf eda0bdedb880  f4908080 f5808080
    f888808080 fe ff  c3 e2 e282 f0 f09f f09f98  c3c3a9 e228a1 e282c0 f0289880 f09f2880 f09f98c0""".split()
]
GOOD_UTF8 = [each.encode() for each in "\0\x7f\x80\u07ff\u0800\ud7ff\ue000\ufffd\uffff\U00010000\U0010ffff"]
# A character that starts at one of these touches the edge of a 16, 32 or 64-byte vector.
PLACES = [place for edge in (0, 16, 32, 48, 64, 128) for place in range(edge - 4, edge + 2) if place >= 0]
EXTREMES = [
    sign * 2**bits + step
    for bits in (0, 6, 13, 20, 27, 30, 31, 32, 34, 41, 48, 53, 55, 62, 63, 64)
    for sign in (1, -1)
    for step in (-1, 0, 1)
]


def varint(value, size=0):
    """Of any magnitude, and padded to `size` bytes."""
    rest, out = value * 2 if value >= 0 else -value * 2 - 1, bytearray()
    while rest > 0x7F or len(out) + 1 < size:
        out.append(rest & 0x7F | 0x80)
        rest >>= 7
    return bytes([*out, rest])


def sized(content):
    return varint(len(content)) + content


def filler(size, character="a"):
    unit = character.encode()
    return b"a" * (size % len(unit)) + unit * (size // len(unit))


def odd_text(rng):
    place = rng.choice(PLACES) if rng.random() < 0.8 else rng.randrange(2000)
    head, tail = (filler(size, rng.choice("aaaé日😀")) for size in (place, rng.choice([0, 0, 1, 2, 3, 15, 40, 70])))
    return head + rng.choice(rng.choice([BAD_UTF8, BAD_UTF8, GOOD_UTF8])) + tail


def odd_varint(rng, written):
    if rng.random() < 0.5:
        return varint(rng.choice(EXTREMES))
    padding = b"\x80" * rng.randrange(11) + rng.choice([b"\0", b"\0", b"\0", b"\1", b"\2", b"\x10", b"\x7f"])
    return written[:-1] + bytes([written[-1] | 0x80]) + padding


def odd_bytes(rng):
    """For a decimal: no digits, a long run of its sign, or too many digits."""
    sign = rng.choice([b"\0", b"\xff"]) * rng.choice([0, 0, 1, 8, 17, 40])
    return rng.choice([odd_text(rng), *[sign + rng.randbytes(rng.choice([0, 1, 4, 7, 8, 9, 15, 16, 17]))] * 2])


def odd_blocks(rng, kind, items):
    """The items, at times with more or one twice, in several blocks, of which some state their size."""
    if rng.random() < 0.3:
        count, like = rng.choice([3, 7, 8, 16, 31, 64, 200]), min(items, key=len)
        if kind == "array":
            items += [like] * count
        elif like[0] < 0x80:
            stem = filler(rng.choice([0, 6, 14, 30]))
            items += [sized(stem + b"%d" % at) + like[1 + like[0] // 2 :] for at in range(count)]
    if rng.random() < 0.4:
        items.insert(rng.randint(0, len(items)), rng.choice(items))
    out = b""
    while items:
        count = rng.randint(1, len(items))
        block, items = b"".join(items[:count]), items[count:]
        size = len(block) if rng.random() < 0.8 else rng.choice([0, -1, len(block) + 1, 2**31 - 1, 2**32])
        out += (varint(count) if rng.random() < 0.4 else varint(-count) + varint(size)) + block
    return out


def blindly(rng, body, other):
    at, roll = rng.randint(0, len(body)), rng.random()
    if roll < 0.3 and at < len(body):
        return body[:at] + bytes([body[at] ^ 1 << rng.randrange(8)]) + body[at + 1 :]
    if roll < 0.45:
        return body[:at] + other[rng.randint(0, len(other)) :]
    if roll < 0.55:
        return body + rng.choice([other, rng.randbytes(rng.randint(1, 20))])
    return mutated(rng, body)


def mutation(rng, node, body, other):
    """`other` is a second event, to splice in."""
    marks = []
    try:
        decode_strictly(node, body, marks=marks, patience=1000)
    except (Refused, Costly):
        pass
    if not marks or rng.random() < 0.35:
        return blindly(rng, body, other)
    # By kind first, or varints would crowd out the rest.
    kind = rng.choice(sorted({each[0] for each in marks}))
    _, start, end = rng.choice([each for each in marks if each[0] == kind])
    match kind:
        case "varint":
            part = odd_varint(rng, body[start:end])
        case "boolean":
            part = bytes([rng.choice([2, 3, 0x7F, 0x80, 0xFF])])
        case "string":
            part = sized(odd_text(rng))
        case "bytes":
            part = sized(odd_bytes(rng))
        case _:
            part, end = odd_blocks(rng, kind, [body[a:b] for a, b in zip(end, end[1:])]), end[-1]
    return body[:start] + part + body[end:]
