"""The clues in the job's TCP connections: round trips and lost packets between each two hosts."""

import numpy as np
import pandas as pd

from ...trace.columns import Columns
from ..base.spans import Spans
from ..base.tables import take
from .clues import BOTH, IN, OUT, Clues, level_of
from .timed import divide

ROUND_TRIPS, LOSSES, ALL_LOSSES = "round trips", "losses", "all losses"  # the last are those of the whole run

_NEGLIGIBLE_TRIP_NS = 200_000  # a receiver that is busy acknowledges this much later
_NEGLIGIBLE_LOSS = 2e-4  # of the packets
_FEWEST_LOST = 4  # packets, in all. Fewer are lost on a sound network too.
_FEW_READINGS_MS = 300
_TRICKLE = 16  # times fewer packets
_ONE_WAY = 10  # times as many losses. One loss can cost several packets, so equal links differ by less.
# An acknowledgement may wait for the program's own answer, so a round trip also grows while a rank waits.
_TRUST_IN_TRIPS, _TRUST_IN_LOSSES = 0.5, 1.5


def sum_connections(table: Columns, slow: Spans, usual: Spans) -> tuple[pd.DataFrame, pd.DataFrame]:
    """For the slow spans and the usual ones, the sums by `host` and `peer`. A peer outside the job is -1."""
    frame = pd.DataFrame(table)
    # Containers on different hosts may have the same address, which then names none of them.
    owners = frame[frame["local"] > 0].drop_duplicates(["local", "host"]).drop_duplicates("local", keep=False)
    frame["peer"] = frame["remote"].map(owners.set_index("local")["host"]).fillna(-1).astype(np.int64)
    frame["outside"] = (frame["peer"] < 0) & (frame["remote"] > 0) & ~frame["remote"].isin(frame["local"])
    for way in ("sent", "received"):
        frame[f"outside_{way}_bytes"] = frame[f"{way}_bytes"] * frame["outside"]
    frame = frame.drop(columns=["local", "remote", "outside", "slot", "start_ns", "end_ns"])
    first, second = (frame[rows].groupby(["host", "peer"], as_index=False).sum() for rows in divide(table, slow, usual))
    return first, second


def _by_pair(sums: pd.DataFrame) -> pd.DataFrame:
    """One row for both directions between two hosts."""
    rows = sums[(sums["peer"] >= 0) & (sums["peer"] != sums["host"])]
    rows = rows.assign(one=rows[["host", "peer"]].min(axis=1), other=rows[["host", "peer"]].max(axis=1))
    # TCP's estimate follows its packets, so that of a direction which has few is old.
    most = rows.groupby(["one", "other"])["timed_packets"].transform("max")
    timed_ms = rows["timed_ms"].where((rows["timed_ms"] > 0) & (_TRICKLE * rows["timed_packets"] >= most))
    trips = {name: np.exp(rows[name] / timed_ms / 1000) for name in ("round_trip", "least_round_trip")}
    # Both directions see the same way there and back. The longer reading has some waiting in it.
    how = dict.fromkeys(trips, "min") | dict.fromkeys(("sent_packets", "resent_packets", "timed_ms"), "sum")
    pairs = rows.assign(timed_ms=timed_ms, **trips).groupby(["one", "other"]).agg(how)
    return pairs.assign(loss=pairs["resent_packets"] / pairs["sent_packets"].clip(lower=1))


def connection_clues(slow: pd.DataFrame, usual: pd.DataFrame, has_usual: bool) -> list[Clues]:
    """Of the round trips, and of the losses if there were any to speak of."""
    pairs = _by_pair(slow)
    if pairs.empty:
        return []
    one, other = (pairs.index.get_level_values(name).to_numpy() for name in ("one", "other"))
    links = {"clue": np.tile(np.arange(len(pairs)), 2), "sender": np.append(one, other)}
    links |= {"receiver": np.append(other, one), "awaited": np.ones(2 * len(pairs), np.int64)}

    def compared(name: str) -> tuple[np.ndarray, np.ndarray]:
        own = _by_pair(usual)[name].reindex(pairs.index) if has_usual else pairs[name] * np.nan
        expected = own.fillna(pairs[name].quantile(0.25, "lower")).fillna(0)
        return pairs[name].fillna(expected).to_numpy(float), expected.to_numpy(float)

    # Over a whole run, the shortest round trip is free of all waiting. It is too slow to follow a change.
    trip_ns, usual_ns = compared("round_trip" if has_usual else "least_round_trip")
    read_ms = pairs["timed_ms"].to_numpy(float)
    level, weight = level_of(trip_ns, usual_ns, _NEGLIGIBLE_TRIP_NS), read_ms / (read_ms + _FEW_READINGS_MS)
    clues = [Clues(ROUND_TRIPS, _TRUST_IN_TRIPS, trip_ns, usual_ns, level, weight, take(links, slice(None)))]

    (loss, usual_loss), packets = compared("loss"), pairs["sent_packets"].to_numpy(float)
    if (lost := packets @ np.maximum(loss - 2 * usual_loss, 0)) >= _FEWEST_LOST:
        # A pair that lost nothing is cleared as far as it sent enough packets to have lost some at the others' rate.
        level = level_of(loss, usual_loss, _NEGLIGIBLE_LOSS)
        expected = packets * lost / max(packets @ (level > 0), 1)
        evident = np.where(level > 0, packets * loss, expected)
        clues.append(Clues(LOSSES, _TRUST_IN_LOSSES, loss, usual_loss, level, evident / (evident + 2), links))
    return clues


def direction_of_losses(slow: pd.DataFrame, hosts: tuple[int, ...]) -> int:
    """A sender resends what was lost on the way to its receiver. A lost acknowledgement is made good by the next."""
    inside, peer_inside = slow["host"].isin(hosts), slow["peer"].isin(hosts)
    lost_out, lost_in = (slow["resent_packets"] @ rows for rows in (inside & ~peer_inside, peer_inside & ~inside))
    return OUT if lost_out > _ONE_WAY * (lost_in + 1) else IN if lost_in > _ONE_WAY * (lost_out + 1) else BOTH
