"""What to look at first, also in a healthy run: the places where most time is to be gained."""

from collections.abc import Iterator
from typing import Any

from ..base.words import rank_list
from ..detect.parameters import STEADY
from ..detect.terms import Term
from .contrast import Contrast
from .findings import Findings
from .words import function_at, in_seconds, percent, seconds


def first_fixes(
    loop: Contrast, usual: Contrast, findings: Findings, hotspots: list[dict[str, Any]]
) -> list[dict[str, Any]]:
    """`gain_s` is the most that mending each could save. They are judged in the `usual` steps, without findings."""
    fixes = sorted(_candidates(loop, usual, findings, hotspots), key=lambda fix: -fix[1])
    return [
        {"what": what, "gain_s": in_seconds(gain_ns), "sentence": sentence}
        for what, gain_ns, sentence in fixes
        if gain_ns > STEADY * loop.time_ns
    ]


def _candidates(
    loop: Contrast, usual: Contrast, findings: Findings, hotspots: list[dict[str, Any]]
) -> Iterator[tuple[str, float, str]]:
    run, balance, time_ns = loop.run, findings.balance, max(loop.time_ns, 1)
    as_usual = usual.slow * time_ns / max(usual.time_ns, 1)
    path_ns = {term: float(by_slot @ as_usual) for term, by_slot in run.path.terms_ns.items()}
    of_what = "of the steps' time" if run.loop else "of the run"
    if not balance.finding:
        heavy = f" {rank_list(balance.heaviest).capitalize()} had the most work." if balance.heaviest else ""
        yield "balance", balance.gain_ns, f"Even work on all ranks would save about {seconds(balance.gain_ns)}.{heavy}"
    text = f"The ranks took turns at being the slowest, which cost about {seconds(balance.noise_ns)}."
    yield (
        "noise",
        balance.noise_ns,
        f"{text} Nothing shows uneven work. Try dedicated cores, or synchronise less often.",
    )
    if not any(each.cause.name == "network" and not len(each.seen.episode.usual) for each in findings.listed):
        text = f"Transfers hold the job up for {percent(path_ns[Term.TRANSFER] / time_ns)} {of_what}."
        advice = "Overlap them with computation, or send fewer and larger messages."
        yield "transfer", path_ns[Term.TRANSFER], f"{text} {advice}"
    if "device_busy" in run.book:
        busy_ns = run.book["device_busy"].clip(max=run.slots.width_ns) + run.book["side_transfer"]
        idle_ns = time_ns - (busy_ns @ as_usual).max()
        text = f"Even the busiest GPU is idle for {percent(idle_ns / time_ns)} {of_what}."
        yield "idle_gpu", idle_ns, f"{text} Use larger batches, fewer and fused kernels, or CUDA graphs."
    hotspots = [each for each in hotspots if not each["function"].startswith("MPI_")]  # that is mostly waiting
    if hotspots and 2 * path_ns[Term.COMPUTING] > time_ns:
        text = f"{function_at(hotspots[0])}, takes {percent(hotspots[0]['share'])} of the CPU time."
        yield "hotspot", hotspots[0]["share"] * path_ns[Term.COMPUTING], f"The largest hotspot, {text}"
    if idle := run.profile.idle_team_share(loop.episode.slow):
        text = f"The OpenMP threads are idle for {percent(idle)} {of_what}."
        yield (
            "idle_threads",
            idle * path_ns[Term.COMPUTING],
            f"{text} Run more of the code in parallel, or use more ranks with fewer threads.",
        )
