"""What to probe. A setting means the same as a flag and as a key of the YAML file."""

import difflib
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from ..errors import UsageError

LOCAL_TASKS = ("gemm", "kernel_mix", "memory", "copies")
COLLECTIVES = (
    *("allreduce", "allgather", "reduce_scatter", "alltoall", "alltoall_list"),
    *("broadcast", "reduce", "gather", "scatter", "barrier"),
)
GROUPS = ("all", "within_node", "across_node")
PRECISIONS = ("float64", "float32", "tf32", "bfloat16", "float16")
_TASK_SETS = {"all": LOCAL_TASKS + COLLECTIVES, "local": LOCAL_TASKS, "collectives": COLLECTIVES}
_SYNONYMS = {"fp64": "float64", "fp32": "float32", "bf16": "bfloat16", "fp16": "float16", "bcast": "broadcast"}
_SYNONYMS |= {"cuda": "gpu", "rccl": "nccl", "alltoallsingle": "alltoall"}

MIN_BYTES, MAX_BYTES = 4, 4 << 30  # one float32; and a count that fits MPI's int
MAX_SIZES = 64
MAX_SECONDS = 86_400
_UNITS = {"": 1, "b": 1, "kb": 10**3, "mb": 10**6, "gb": 10**9}
_UNITS |= {prefix + suffix: 1 << 10 * power for power, prefix in enumerate("kmg", 1) for suffix in ("", "ib")}


@dataclass(frozen=True)
class Plan:
    """An empty tuple stands for all that the job can do."""

    tasks: tuple[str, ...] = ()
    sizes: tuple[int, ...] = ()
    groups: tuple[str, ...] = ()
    precisions: tuple[str, ...] = ()
    device: str = "auto"
    backend: str = "auto"
    duration: float = 20
    timeout: float = 60


def choose(word: str, choices: Collection[str]) -> str:
    """Letter case, hyphens and underscores do not matter. Raises ValueError."""
    by_letters = {choice.replace("_", ""): choice for choice in choices}
    letters = re.sub(r"[\s_-]", "", word).lower()
    if found := by_letters.get(_SYNONYMS.get(letters, letters)):
        return found
    near = difflib.get_close_matches(word[:40].lower(), list(choices), 1)
    remedy = f"did you mean {near[0]}?" if near else f"choose from {', '.join(choices)}"
    raise ValueError(f"{word[:40]!r} is unknown; {remedy}")


def _some(*choices: str) -> Callable[[Sequence[str]], tuple[str, ...]]:
    def parse(words: Sequence[str]) -> tuple[str, ...]:
        chosen = {choose(word, choices) for word in words}
        return tuple(choice for choice in choices if choice in chosen)

    return parse


def _one(*choices: str) -> Callable[[Sequence[str]], str]:
    return lambda words: choose(", ".join(words), choices)


def _tasks(words: Sequence[str]) -> tuple[str, ...]:
    names = _some(*_TASK_SETS, *_TASK_SETS["all"])(words)
    chosen = {task for name in names for task in _TASK_SETS.get(name, (name,))}
    return tuple(task for task in _TASK_SETS["all"] if task in chosen)


def _sizes(words: Sequence[str]) -> tuple[int, ...]:
    sizes = set()
    for word in words:
        match = re.fullmatch(r"([1-9][0-9]{0,12}(?:\.[0-9]{1,2})?|0\.[0-9]{1,2})\s*([a-z]*)", word.lower())
        size = round(float(match[1]) * _UNITS.get(match[2], 0)) if match else 0
        if not MIN_BYTES <= size <= MAX_BYTES:
            raise ValueError(f"{word[:40]!r} is not a size from 4 bytes to 4GiB; write it as 1024, 64KiB or 16MiB")
        sizes.add(size)
    if len(sizes) > MAX_SIZES:
        raise ValueError(f"{len(sizes)} sizes are too many; give at most {MAX_SIZES}")
    return tuple(sorted(sizes))


def _seconds(words: Sequence[str]) -> float:
    text = ",".join(words)
    match = re.fullmatch(r"\+?([0-9]*\.?[0-9]+(?:e[+-]?[0-9]+)?)\s*s?", text.lower())
    if not match or not 0 < float(match[1]) <= MAX_SECONDS:
        raise ValueError(f"{text[:40]!r} is not a number of seconds above 0 and up to {MAX_SECONDS}, such as 20 or 2.5")
    return float(match[1])


class Setting(NamedTuple):
    parse: Callable[[Sequence[str]], Any]
    metavar: str
    help: str


SETTINGS = {
    "tasks": Setting(_tasks, "LIST", f"all (default), local, collectives, or some of {', '.join(_TASK_SETS['all'])}"),
    "sizes": Setting(_sizes, "LIST", "message sizes (default: 8,1KiB,64KiB,1MiB,8MiB; with NCCL also 128MiB)"),
    "groups": Setting(_some(*GROUPS), "LIST", f"who takes part in a collective: {', '.join(GROUPS)} (default: each)"),
    "precisions": Setting(_some(*PRECISIONS), "LIST", f"of GEMM: {', '.join(PRECISIONS)} (default: the device's)"),
    "device": Setting(_one("auto", "cpu", "gpu"), "NAME", "auto (default), cpu or gpu"),
    "backend": Setting(_one("auto", "mpi", "gloo", "nccl"), "NAME", "auto (default), mpi, gloo or nccl"),
    "duration": Setting(_seconds, "S", f"seconds to measure for (default: {Plan.duration})"),
    "timeout": Setting(_seconds, "S", f"seconds without progress that count as a hang (default: {Plan.timeout})"),
}


def parse_setting(name: str, texts: Sequence[str], where: str) -> Any:
    """Each text may be a list with commas."""
    words = [word.strip() for text in texts for word in text.split(",") if word.strip()]
    try:
        if not words:
            raise ValueError("the value is missing; give one, or leave the setting out")
        if any(re.search(r"(^|,)\s*[0-9]{1,3},0[0-9]{2}\b", text) for text in texts):
            raise ValueError("a comma parts the items of a list; write numbers without one")
        return SETTINGS[name].parse(words)
    except ValueError as error:
        raise UsageError(f"{where}: {error}") from None


def make_plan(from_file: Mapping[str, Any], flags: Mapping[str, str | None]) -> Plan:
    given = {name: parse_setting(name, [text], f"--{name}") for name, text in flags.items() if text is not None}
    plan = Plan(**{**from_file, **given})
    if plan.backend == "nccl" and plan.device == "cpu":
        raise UsageError("NCCL needs GPUs; choose the device gpu, or the backend mpi or gloo")
    return plan
