"""Finds the suspect that all clues and signs together speak for, and the others that they cannot tell from it."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from ..base.tables import Floats
from .clues import BOTH, IN, OUT, Clues, Suspect
from .signs import Sign

# These are shares of the score of a suspect that explains everything.
TIE = 0.1  # a lead of less than this is within the noise of the clues
_OTHER_DIRECTION = 0.75  # of a sign's weight. A queue in one direction also delays the acknowledgements of the other.
_MOST_GROUPS = 16  # that are tried, the largest first
_MOST_RIVALS = 16
_SECOND_FAULT = 0.8  # of a host's score, which it keeps without the clues that the best suspect explains
_CLEARING_WEIGHT = 0.25
_NOTABLE_PARTNER = 0.15  # of what speaks against the worst link


@dataclass(frozen=True)
class Choice:
    suspect: Suspect | None  # None: the whole network
    rivals: tuple[int, ...]  # hosts that explain the same clues as well
    lead: float  # over the best other explanation of the same clues
    fit: float


def _host_scores(clues: list[Clues], signs: list[Sign], hosts: int) -> tuple[Floats, float]:
    """By host and direction, and the most that a suspect could score."""
    scores, most = np.zeros((hosts, 3)), sum(each.say for each in clues)
    for each in clues:
        scores += each.say * each.scores_of_hosts(hosts)
    # A sign counts as far as the clues allow: errors on a host whose messages were quick are another matter.
    allowed = scores.max(axis=1) / scores.max() if scores.any() else np.ones(hosts)
    votes = np.zeros((hosts, 3))
    for sign in signs:
        weights = np.where(np.arange(3) == sign.direction, 1, _OTHER_DIRECTION)
        votes[sign.host] = np.maximum(votes[sign.host], weights * allowed[sign.host] ** (most > 0.5))
    return scores + votes, most + votes.max(initial=0)


def _score(clues: list[Clues], suspect: Suspect | None) -> float:
    return sum(each.say * each.score(suspect) for each in clues)


def _groups(clues: Clues, hosts: int) -> list[Suspect]:
    """Hosts that reach each other quickly and all others slowly, as behind the slow uplink of their switch."""
    links = clues.links
    quick = (links["awaited"] > 0) & ((clues.level == 0) & (clues.weight > _CLEARING_WEIGHT))[links["clue"]]
    edges = np.ones(quick.sum()), (links["sender"][quick], links["receiver"][quick])
    labels = connected_components(coo_array(edges, shape=(hosts, hosts)), directed=False)[1]
    sizes = np.bincount(labels)
    wanted = [label for label in np.argsort(-sizes, kind="stable") if 1 < sizes[label] <= hosts / 2][:_MOST_GROUPS]
    return [
        Suspect(tuple(np.flatnonzero(labels == label).tolist()), way) for label in wanted for way in (BOTH, OUT, IN)
    ]


def _partners(clues: list[Clues], suspect: Suspect, hosts: int) -> tuple[int, ...]:
    """The hosts at the other ends of this host's slow links, the worst first."""
    against = np.zeros(hosts)
    for each in clues:
        sender, receiver, clue = (each.links[name] for name in ("sender", "receiver", "clue"))
        ends = np.where(sender == suspect.hosts[0], receiver, sender)
        np.maximum.at(against, ends, each.say * (each.weight * each.level)[clue] * suspect.has(sender, receiver))
    order = np.argsort(-against, kind="stable")
    return tuple(order[against[order] > _NOTABLE_PARTNER * against.max()].tolist())


def choose(clues: list[Clues], signs: list[Sign], hosts: int) -> Choice | None:
    """None if nothing speaks for any host."""
    scores, most = _host_scores(clues, signs, hosts)
    if not most or not scores.any():
        return None
    host, direction = (int(index) for index in np.unravel_index(scores.argmax(), scores.shape))
    best = scores[host, direction]
    if scores[host, BOTH] >= best - TIE * most / 4:
        direction = BOTH
    suspect = Suspect((host,), direction)
    has_sign = any(sign.host == host for sign in signs)

    wider = [group for each in clues if each.say for group in _groups(each, hosts)]
    others = [(_score(clues, other), other) for other in (None, *dict.fromkeys(wider))]
    score, other = max(others, key=lambda pair: pair[0])
    if score > best + TIE * most:
        return Choice(other, (), (score - best) / most, score / most)
    # A queue may show on only one link of a host, so one slow direction between two hosts may be the fault of either.
    partners = _partners(clues, suspect, hosts)
    link, is_lone = suspect._replace(ends=partners[:1]), len(partners) == 1 and not has_sign
    if (is_lone and direction != BOTH) or (partners and not has_sign and _score(clues, link) > best + TIE * most):
        return Choice(link, link.ends, 0, _score(clues, link) / most)

    # Another host is a rival as far as its score comes from the same clues. Else it is a second fault.
    rest = np.zeros((hosts, 3))
    for each in clues:
        if each.energy:
            rest += each.say * (left := each.without(suspect)).scores_of_hosts(hosts) * left.energy / each.energy
    rival_scores = (scores * (rest < _SECOND_FAULT * scores)).max(axis=1)
    rival_scores[host] = 0
    close = np.flatnonzero(rival_scores > best - TIE * most)
    rivals = tuple(close[np.argsort(-rival_scores[close], kind="stable")].tolist())
    if rivals and {host, *rivals} <= {sign.host for sign in signs}:  # each has evidence of its own against it
        return Choice(Suspect((host, *rivals), direction), (), 0, best / most)
    if len(rivals) > _MOST_RIVALS:
        return Choice(None, (), 0, best / most)
    return Choice(suspect, rivals, 0 if is_lone else (best - max(rival_scores.max(), score)) / most, best / most)
