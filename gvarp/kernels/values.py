"""What the analysis knows of a value. A set of parameter bytes is an integer with one bit for each."""

from collections.abc import Iterable
from typing import NamedTuple

from .program import UNBOUNDED

DATA = 1  # the bit for device memory's contents; the parameters' bytes follow it
MAX_TARGETS = 8  # beyond this, a pointer is taken to run through its variable, which ends the iteration over a loop


class Target(NamedTuple):
    """Where a pointer may point: an offset from `low` to `high` in a variable."""

    variable: int
    low: int
    high: int


DEVICE = Target(-1, 0, 0)  # memory whose contents are not followed


class Value(NamedTuple):
    taint: int = 0
    # Parameters that it is the plain sum of, apart from its taint. They cancel in `p < x + n`, where p runs from x.
    base: int = 0
    verbatim: bool = False  # it is exactly the bytes in `base`, so a part of it depends on only a part of them
    constant: int | None = None
    targets: frozenset[Target] = frozenset()
    parts: tuple["Part", ...] = ()  # of a struct or vector, in order; they may overlap


Span = tuple[int, int]  # an offset and a size
Part = tuple[Span, Value]

CLEAN = Value()
FROM_MEMORY = Value(DATA)


def influence(values: Iterable[Value]) -> int:
    found = 0
    for value in values:
        found |= value.taint | value.base
    return found


def tainted(value: Value, taint: int) -> Value:
    if not taint or not (taint & ~value.taint or value.parts):
        return value
    parts = tuple((span, tainted(part, taint)) for span, part in value.parts)
    return Value(value.taint | taint, value.base, value.verbatim, value.constant, value.targets, parts)


def blurred(value: Value) -> Value:
    """Some function of the value."""
    return Value(value.taint | value.base, targets=value.targets)


def moved(targets: frozenset[Target], low: int, high: int) -> frozenset[Target]:
    if not low and not high:
        return targets
    return frozenset(
        target if target == DEVICE else Target(target.variable, _sum(target.low, low), _sum(target.high, high))
        for target in targets
    )


def _sum(offset: int, step: int) -> int:
    return offset if abs(offset) == UNBOUNDED else max(-UNBOUNDED, min(UNBOUNDED, offset + step))


def join(one: Value | None, other: Value) -> Value:
    """A value that may be either."""
    if one is None or one == other:
        return other
    targets = one.targets
    if targets != other.targets:
        targets = _widened(one.targets, other.targets)
        if any(not value.targets and (value.base or value.taint & DATA) for value in (one, other)):
            targets |= {DEVICE}
    parts: tuple[Part, ...] = ()
    if one.parts or other.parts:
        merged = dict(_parts(one))
        for span, part in _parts(other):
            merged[span] = join(merged.get(span), part)
        parts = tuple(sorted(merged.items(), key=lambda item: item[0]))
    return Value(
        one.taint | other.taint | (one.base ^ other.base),
        one.base & other.base,
        one.verbatim and other.verbatim and one.base == other.base,
        one.constant if one.constant == other.constant else None,
        targets,
        parts,
    )


def _widened(old: frozenset[Target], new: frozenset[Target]) -> frozenset[Target]:
    kept = set(old)
    for target in sorted(new - old):
        same = [known for known in kept if known.variable == target.variable]
        if any(known.low <= target.low and target.high <= known.high for known in same):
            continue
        if len(same) >= MAX_TARGETS or any(known.high == UNBOUNDED for known in same):
            kept.difference_update(same)
            lowest = min(known.low for known in same)
            target = Target(target.variable, lowest if lowest <= target.low else -UNBOUNDED, UNBOUNDED)
        kept.add(target)
    return frozenset(kept)


def _parts(value: Value) -> tuple[Part, ...]:
    return value.parts or (((0, UNBOUNDED), value),)


def pieces(value: Value, offset: int, size: int) -> list[Part]:
    """The value's parts when it is put into `size` bytes at `offset`."""
    if not value.parts:
        return [((offset, size), value)]
    return [
        ((offset + start, min(length, size - start)), part) for (start, length), part in value.parts if start < size
    ]


def composite(parts: Iterable[Part]) -> Value:
    merged: dict[Span, Value] = {}
    for span, part in parts:
        merged[span] = join(merged.get(span), part)
    targets = frozenset().union(*(part.targets for part in merged.values()))
    return Value(influence(merged.values()), targets=targets, parts=tuple(sorted(merged.items(), key=lambda p: p[0])))


def read(parts: Iterable[Part], offset: int, size: int) -> Value | None:
    """The `size` bytes at `offset` among `parts`, or None if none lies there."""
    found: list[Part] = []
    for (start, length), value in parts:
        if start < offset + size and offset < start + length and length > 0 and size > 0:
            low, high = max(start, offset), min(start + length, offset + size)
            if value.verbatim and high - low < length:
                first = value.base & -value.base
                skipped, count = min(low - start, value.base.bit_length()), min(high - low, value.base.bit_length())
                value = Value(value.taint, value.base & (first << skipped) * ((1 << count) - 1), True)
            elif low > start:
                value = blurred(value)
            found.append(((low - offset, high - low), value))
    if any(span != (0, size) for span, _ in found):
        return composite(found)
    whole = None
    for _, value in found:
        whole = join(whole, value)
    return whole


def extract(value: Value, offset: int, size: int) -> Value:
    return read(_parts(value), offset, size) or CLEAN


def insert(whole: Value, part: Value, offset: int, size: int) -> Value:
    kept: list[Part] = []
    for (start, length), value in _parts(whole):
        for low, high in ((start, min(start + length, offset)), (max(start, offset + size), start + length)):
            if low < high and value != CLEAN:
                kept.append(((low, high - low), extract(value, low - start, high - low)))
    return composite(kept + pieces(part, offset, size))


def add(one: Value, other: Value, limit: int) -> Value:
    targets: frozenset[Target] = frozenset()
    for pointer, step in ((one, other), (other, one)):
        if pointer.targets:
            # An index that is not known is taken to be positive, as it is from the start of an array.
            span = (0, limit or UNBOUNDED) if step.constant is None else (step.constant, step.constant)
            targets |= moved(pointer.targets, *span)
    constant = None if one.constant is None or other.constant is None else one.constant + other.constant
    return Value(one.taint | other.taint | (one.base & other.base), one.base ^ other.base, False, constant, targets)


def subtract(one: Value, other: Value) -> Value:
    span = (-UNBOUNDED, 0) if other.constant is None else (-other.constant, -other.constant)
    targets = frozenset() if other.targets else moved(one.targets, *span)
    return Value(one.taint | other.taint | (other.base & ~one.base), one.base & ~other.base, targets=targets)


def compute(values: list[Value]) -> Value:
    targets: frozenset[Target] = frozenset()
    for value in values:
        if value.targets:  # as when it is aligned
            targets |= moved(value.targets, 0, UNBOUNDED)
    return Value(influence(values), targets=targets)
