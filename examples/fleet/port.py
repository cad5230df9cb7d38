"""A device's message in plain Python, written from docs/device-protocol.md as a model for other languages.

It leaves out the calls, the stored answer and the checks of the plan, all of which a real device needs.
"""

import math
import struct
from io import BytesIO
from types import SimpleNamespace


def message(schema, row, terms, plan, ticket, private=None):
    """`private` is the pair of uniform numbers from the operating system, under local privacy."""
    bits, epsilon, seed, _ = struct.unpack("<IdQ8s", terms)
    plan, draws = read_plan(plan), Draws(seed, int.from_bytes(ticket[:8], "little"))
    x, y = read_row(schema, row)
    value, favourites = 0, range(plan.m)
    for question in plan.questions:
        if question.first <= draws.word(draws.number, 0) >> 56 <= question.last:
            favourites, words = answer(plan, question, x, y, draws)
            field = favourites[0] << 8 * len(words) | int.from_bytes(bytes(words), "big")
            value |= field << bits - question.start - question.width - 8 * len(words)
    if epsilon < math.inf:
        width, (alpha, beta) = max(question.width for question in plan.questions), private
        odds = plan.m * math.expm1(min(epsilon, 50))
        candid = alpha < odds / (odds + 2**width) - 2**-40
        value = (favourites[int(beta * plan.m)] if candid else int(beta * 2**width)) << bits - width
    return (value << -bits % 8).to_bytes((bits + 7) // 8, "big")


def read_row(schema, row):
    """x and y, or None twice for a blank row."""
    x = [1.0]
    for name, column in schema["columns"].items():
        if row[name] in column.get("levels", ()):
            x += [float(row[name] == level) for level in column["levels"][1:]]
        elif (
            "range" in column
            and row[name] is not None
            and column["range"][0] <= row[name] <= column["range"][1]
        ):
            x += struct.unpack("f", struct.pack("f", (row[name] - column["centre"]) / column["scale"]))
        else:
            return None, None
    label = row[schema["label"]]
    return (x, schema["classes"].index(label)) if label in schema["classes"] else (None, None)


def read_plan(data):
    source, plan = BytesIO(data), SimpleNamespace(questions=[])

    def take(layout):
        return struct.unpack(f"<{layout}", source.read(struct.calcsize(f"<{layout}")))

    d, factors, questions, plan.m = take("HBBH")
    plan.factors = [range(first, first + count) for first, count in (take("HH") for _ in range(factors))]
    plan.named = [place for factor in plan.factors for place in factor]
    plan.coded = [place for place in range(bool(factors), d) if place not in plan.named]
    c = len(plan.coded)
    plan.reach, plan.ceiling, plan.step = take("3f")
    plan.theta, plan.centres, plan.scales = take(f"{d}f"), take(f"{c}f"), take(f"{c}f")
    plan.mixing = [(0,) * i + take(f"{c - i}e") for i in range(c)]
    plan.offsets = [take(f"{c}b") for _ in plan.named]
    for _ in range(questions):
        *head, rungs = take("4BH3B")
        fields = dict(
            zip(["subject", "mask", "first", "last", "start", "width", "stages"], head, strict=True)
        )
        plan.questions.append(SimpleNamespace(**fields, lengths=take(f"{rungs}e"), axes=take(f"{rungs}H")))
    return plan


def answer(plan, question, x, y, draws):
    """The sorted indices, and the stages' words."""
    zero = range(plan.m), [0] * question.stages
    if x is None:
        return zero
    p = 1 / (1 + math.exp(min(-dot(x, plan.theta), 700)))
    h = p * (1 - p)
    scaled = [(x[place] - plan.centres[i]) * plan.scales[i] for i, place in enumerate(plan.coded)]
    u = [
        dot(scaled, [line[j] for line in plan.mixing])
        - dot([x[place] for place in plan.named], [line[j] / 8 for line in plan.offsets])
        for j in range(len(scaled))
    ]
    weight = 1 / max(1, max(p, 1 - p) * math.hypot(*u) / plan.reach, h * dot(u, u) / plan.ceiling)
    if question.subject == 5:
        weight, v, f, signs = 1, [1], u[draws.number % len(u)], 2
    else:
        v, f, signs = [(u, y - p, 2), ([1], y - p, 2), (u, h, 2), ([1], h, 1), (u, h, 1)][question.subject]
    length = weight * abs(f) * math.hypot(*v) ** (2 if question.subject == 4 else 1)

    steps = zip((0, *question.lengths), question.lengths, strict=False)
    place = sum(min(max((length - low) / (high - low), 0), 1) for low, high in steps)
    rung = int(place + uniform(draws.word(draws.number, 1))) - 1
    if rung < 0:
        return zero
    z = draws.scramble([math.copysign(1, f) * entry / math.hypot(*v) for entry in v])
    axes = [draws.axis(j, len(z)) for j in range(max(question.axes[rung], 128 * bool(question.stages)))]
    words = nearest(z, axes[: question.axes[rung]])[: plan.m]
    if signs == 1:
        z, words = [-entry for entry in z] if words[0] % 2 else z, [word & ~1 for word in words]

    cell = 0
    for i, factor in enumerate(plan.factors):
        if question.mask >> i & 1:
            cell = cell * (len(factor) + 1) + sum(j + 1 for j, place in enumerate(factor) if x[place])
    first = plan.m + signs * (cell * sum(question.axes) + sum(question.axes[:rung]))
    indices = sorted(first + word * signs // 2 for word in words)

    for stage in range(question.stages):
        stride = plan.step * (1 - plan.step**2) ** (stage / 2) * (-1) ** words[-1]
        z = [entry - stride * along for entry, along in zip(z, axes[words[-1] // 2], strict=True)]
        words.append(nearest(z, axes[:128])[0])
    return indices, words[plan.m :]


def nearest(z, axes):
    """Each axis's word, the nearest first."""
    cosines = [dot(z, axis) for axis in axes]
    return [2 * j + (cosines[j] < 0) for j in sorted(range(len(axes)), key=lambda j: -abs(cosines[j]))]


class Draws:
    def __init__(self, seed, number):
        self.seed, self.number = seed, number

    def word(self, n, i):
        return mix((mix(mix(n) ^ self.seed) + (i + 1) * 0x9E3779B97F4A7C15) % 2**64)

    def axis(self, j, n):
        halves = [divmod(self.word(2**63 + (self.number >> 10), j * n + i), 2**32) for i in range(n)]
        pairs = [((a + 0.5) / 2**32, (b + 0.5) / 2**32) for a, b in halves]
        axis = [math.sqrt(-2 * math.log(a)) * math.cos(2 * math.pi * b) for a, b in pairs]
        return [entry / math.hypot(*axis) for entry in axis]

    def scramble(self, v):
        words = [self.word(self.number, 2 + i) for i in range(len(v))]
        r = [uniform(word) - 0.5 for word in words]
        share = 2 * dot(v, r) / dot(r, r)
        v = [(v[i] - share * r[i]) * (-1) ** (words[i] % 2) for i in range(len(v))]
        return [v[(i + self.number) % len(v)] for i in range(len(v))]


def mix(z):
    z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    z = (z ^ z >> 27) * 0x94D049BB133111EB % 2**64
    return z ^ z >> 31


def uniform(word):
    return ((word >> 12) + 0.5) / 2**52


def dot(first, second):
    return sum(a * b for a, b in zip(first, second, strict=True))
