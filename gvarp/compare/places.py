"""Matches the segments of two results by the words for their places, where their signatures differ.

Results of formats 1 and 2 have signatures of another kind. And without symbols a whole library counts as one function,
so that a single further call in it changes all signatures.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable
from itertools import takewhile

from ..analysis.base.words import size_range
from ..trace.short_names import short_site
from .clusters import Segment

# The frames that start a program or a thread. They have names only where libc's debug symbols are installed.
_START_UP = re.compile(r"lib(c|pthread)[-.]|__libc_|start_thread\b|_*(GI_+)?clone3?\b")
_POSITION = re.compile(r"\+0x([0-9a-f]+)| \([^()]*:(\d+)\)")
_BYTES_OF_FORMAT_1 = re.compile(r"(\d+) to (\d+) bytes")


def matched_by_place(old: dict[str, Segment], new: dict[str, Segment]) -> dict[str, Segment]:
    """The new segments, each under the signature of the old one that is the same."""
    renamed: dict[str, str] = {}
    for key_of, rebuilt in ((_place, False), (_functions, True), (_own_site, False)):
        spare = _grouped(old, set(new) | set(renamed.values()), key_of)
        for key, own in _grouped(new, set(old) | set(renamed), key_of).items():
            if not rebuilt:  # the heaviest goes with the heaviest
                renamed.update(zip(own, spare[key], strict=False))
            elif len(own) == len(spare[key]):  # the lines have moved, and have kept their order
                renamed.update(zip(_in_order(own, new), _in_order(spare[key], old), strict=True))
    return {renamed.get(signature, signature): segment for signature, segment in new.items()}


def _grouped(
    segments: dict[str, Segment], taken: set[str], key_of: Callable[[Segment], Hashable]
) -> defaultdict[Hashable, list[str]]:
    groups = defaultdict(list)
    for signature, segment in segments.items():
        if signature not in taken:
            groups[key_of(segment)].append(signature)
    return groups


def _place(segment: Segment) -> str:
    workload = _BYTES_OF_FORMAT_1.sub(lambda sizes: size_range(int(sizes[1]), int(sizes[2]) + 1), segment.workload)
    # Older results have long names in their sites. A kernel's long name is now its only caller.
    callers = [] if segment.category.startswith("accl") else segment.callers.split(" < ")
    own = takewhile(lambda frame: not _START_UP.match(frame), callers)
    return "\n".join([segment.category, short_site(segment.site), workload, *own])


def _own_site(segment: Segment) -> Hashable:
    """Without its callers, as when an input script reaches the same loop in another way."""
    return segment.category, segment.site, segment.workload


def without_positions(place: str) -> str:
    """A rebuild moves lines and offsets."""
    return _POSITION.sub("", place)


def _functions(segment: Segment) -> str:
    return without_positions(_place(segment))


def _in_order(signatures: list[str], segments: dict[str, Segment]) -> list[str]:
    def positions(signature: str) -> list[int]:
        found = _POSITION.findall(_place(segments[signature]))
        return [int(offset, 16) if offset else int(line) for offset, line in found]

    return sorted(signatures, key=positions)
