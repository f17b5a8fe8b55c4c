"""Which host is named for a slow link, and why."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gvarp
from gvarp.analysis.base.team import Team, run_forked
from gvarp.analysis.network.timed import TimedSums, divide
from gvarp.analysis.read import job
from gvarp.simulate import Scenario, Slowdown, simulate
from gvarp.trace.format import PortKind
from tests.network import fabric
from tests.network.fabric import ALL, DELAY_NS, NEVER, SECOND, SLOW, STEP_NS, USUAL, everyone, links_of, write_job

SLOW_LINKS = {"out": lambda s, r: s == 2, "in": lambda s, r: r == 2, "both": lambda s, r: 2 in (s, r)}


def named(faults):
    return [(fault.hosts, fault.direction) for fault in faults]


def only_fault(directory, *arguments, **options):
    (fault,) = links_of(write_job(directory, *arguments, **options)).blame(SLOW, USUAL)
    return fault


@pytest.mark.parametrize("style", ["waitall", "poll"])
@pytest.mark.parametrize("direction", SLOW_LINKS)
def test_the_host_and_the_direction_are_named(tmp_path, style, direction):
    fault = only_fault(tmp_path, 7, SLOW_LINKS[direction], style=style)
    assert (fault.hosts, fault.ranks, fault.confidence) == (["h2"], [2], "high")
    assert fault.direction == direction
    assert fault.share > 0.9
    slowdown = fault.matrix["slowdown"]
    assert (slowdown[2][3] if direction != "in" else slowdown[3][2]) > 10
    assert slowdown[5][6] < 1.5
    assert slowdown[0][3] is None


def test_a_sender_is_the_one_host_whose_waits_for_all_others_stay_quick(tmp_path):
    fault = only_fault(tmp_path, 6, SLOW_LINKS["out"], everyone)
    assert (fault.hosts, fault.direction) == (["h2"], "out")


def test_hosts_that_the_traffic_cannot_tell_apart_are_both_named_with_the_probe(tmp_path):
    # In a ring of four, the same two hosts wait for host 2 and for host 0.
    fault = only_fault(tmp_path, 4, SLOW_LINKS["out"])
    assert (fault.hosts, fault.direction, fault.confidence) == (["h0", "h2"], "between", "medium")
    assert "gvarp probe" in fault.advice


def test_the_senders_own_queue_tells_them_apart(tmp_path):
    fault = only_fault(tmp_path, 4, SLOW_LINKS["out"], tcp=lambda s, r: {"unsent_bytes": 30_000 * (s == 2)})
    assert (fault.hosts, fault.direction, fault.kind) == (["h2"], "out", "saturated")
    assert "Host h2 held each packet for 3.00 ms before eth0 could send it." in fault.evidence


def test_one_slow_pair_is_a_link(tmp_path):
    fault = only_fault(tmp_path, 5, lambda s, r: {s, r} == {1, 3}, everyone, "poll")
    assert (fault.hosts, fault.direction) == (["h1", "h3"], "between")


def test_two_slow_pairs_name_the_host_that_they_share(tmp_path):
    fault = only_fault(tmp_path, 8, lambda s, r: s == 1 and r in (3, 5), everyone, "poll")
    assert (fault.hosts, fault.direction) == (["h1"], "out")


def test_a_mild_link_that_a_counter_proves_is_a_finding(tmp_path, monkeypatch):
    def tcp(sender, receiver):
        return {"unsent_bytes": 30_000 * (sender == 2)}

    monkeypatch.setattr(fabric, "DELAY_NS", STEP_NS // 30)
    trace = write_job(tmp_path, 7, SLOW_LINKS["out"], style="barrier", throughout=True, tcp=tcp)
    (finding,) = gvarp.open_trace(trace).analyze().summary["findings"]
    assert (finding["cause"], finding["hosts"], finding["pattern"]) == ("network", ["h2"], "throughout")


def test_hosts_behind_one_uplink_are_one_fault(tmp_path):
    behind = {4, 5, 6, 7}
    fault = only_fault(tmp_path, 10, lambda s, r: (s in behind) != (r in behind))
    assert (fault.ranks, fault.direction) == (sorted(behind), "both")
    assert "uplink" in fault.advice


def test_links_that_are_slow_at_once_in_different_ways_are_findings_of_their_own(tmp_path):
    trace = write_job(tmp_path, 12, lambda s, r: s == 2 or r == 8, style="barrier")
    findings = gvarp.open_trace(trace).analyze().summary["findings"]
    told = sorted((finding["cause"], finding["hosts"], finding["direction"]) for finding in findings)
    assert told == [("network", ["h2"], "out"), ("network", ["h8"], "in")]
    slow_steps = SECOND / (STEP_NS + DELAY_NS)
    assert sum(finding["job_lost_s"] for finding in findings) == pytest.approx(slow_steps * DELAY_NS / 1e9, rel=0.1)


def test_a_network_that_is_slow_everywhere_names_no_single_host(tmp_path):
    fault = only_fault(tmp_path, 6, lambda s, r: True)
    assert (len(fault.hosts), fault.direction) == (6, "between")


def test_a_sound_network_has_no_fault_whatever_the_counters_say(tmp_path):
    links = links_of(write_job(tmp_path, 5, lambda s, r: False, port=lambda host: {"errors": 50 * (host == 2)}))
    assert links.blame(SLOW, USUAL) == links.blame(ALL, NEVER) == []


def test_a_link_that_is_slow_all_run_is_held_against_its_peers(tmp_path):
    links = links_of(write_job(tmp_path, 7, SLOW_LINKS["both"], throughout=True))
    assert named(links.blame(ALL, NEVER)) == [(["h2"], "both")]
    assert links.blame(SLOW, USUAL) == []


def on_host_2(**columns):
    return lambda *hosts: columns if 2 in hosts else {}


@pytest.mark.parametrize(
    ("counters", "kind", "direction"),
    [
        ({"tcp": on_host_2(resent_packets=7)}, "loss", "both"),
        ({"tcp": on_host_2(round_trip_ns=DELAY_NS)}, "delay", "both"),
        ({"port": on_host_2(errors=20)}, "loss", "both"),
        ({"port": on_host_2(received_bytes=12_000_000)}, "neighbour", "in"),
        ({"port": on_host_2(link_mbit_s=250)}, "link_rate", "both"),
    ],
)
def test_counters_tell_the_host_and_the_kind_where_all_hosts_meet_in_collectives(tmp_path, counters, kind, direction):
    fault = only_fault(tmp_path, 5, None, style="allreduce", **counters)
    assert (fault.hosts, fault.kind, fault.direction) == (["h2"], kind, direction)


def test_collectives_alone_name_no_host(tmp_path):
    fault = only_fault(tmp_path, 5, None, style="allreduce")
    assert (len(fault.hosts), fault.direction, fault.confidence) == (5, "between", "low")


def test_an_infiniband_port_below_its_peers_rate_costs_its_part_of_every_collective(tmp_path):
    def port(host):
        traffic = {"port_kind": PortKind.INFINIBAND, "sent_bytes": 10**8, "received_bytes": 10**8}
        return traffic | {"link_mbit_s": 25_000 if host == 2 else 100_000}

    (fault,) = links_of(write_job(tmp_path, 5, None, style="allreduce", throughout=True, port=port)).blame(ALL, NEVER)
    assert (fault.hosts, fault.kind, fault.share) == (["h2"], "link_rate", pytest.approx(0.75))
    assert "25 Gbit/s, against 100 Gbit/s on the other hosts" in fault.evidence[-1]


@pytest.mark.parametrize(
    ("tcp", "kind"),
    [
        (lambda s, r: {"unsent_bytes": 30_000 * (s == 2)}, "saturated"),
        (on_host_2(round_trip_ns=2 * DELAY_NS, least_round_trip_ns=2 * DELAY_NS), "delay"),
    ],
)
def test_counters_price_a_link_that_slows_every_collective_of_the_run(tmp_path, tcp, kind):
    (fault,) = links_of(write_job(tmp_path, 5, None, style="allreduce", throughout=True, tcp=tcp)).blame(ALL, NEVER)
    assert (fault.hosts, fault.kind, fault.share) == (["h2"], kind, pytest.approx(1, abs=0.05))


def test_a_trickle_in_one_direction_does_not_hide_the_round_trip_of_the_other(tmp_path):
    def tcp(sender, receiver):
        is_data = receiver == (sender + 1) % 5
        return on_host_2(round_trip_ns=DELAY_NS)(sender, receiver) if is_data else {"sent_packets": 1}

    assert only_fault(tmp_path, 5, None, style="allreduce", tcp=tcp).hosts == ["h2"]


def test_a_host_that_sends_more_than_the_others_may_have_a_queue(tmp_path):
    def tcp(sender, receiver):
        return {"unsent_bytes": 30_000, "sent_bytes": 2 * 10**6} if sender == 2 else {}

    def port(host):
        return {"sent_bytes": 4_200_000} if host == 2 else {}

    trace = write_job(tmp_path, 5, None, style="allreduce", throughout=True, tcp=tcp, port=port)
    assert links_of(trace).blame(ALL, NEVER) == []


@pytest.mark.parametrize(("spared", "kind"), [(True, "saturated"), (False, "delay")])
def test_a_full_link_spares_short_messages(tmp_path, spared, kind):
    def size_in(step):
        return 100_000 if step % 2 else 100

    fault = only_fault(tmp_path, 7, SLOW_LINKS["in"], size_in=size_in, delayed=lambda step: step % 2 or not spared)
    assert (fault.hosts, fault.direction, fault.kind) == (["h2"], "in", kind)


@pytest.mark.parametrize("direction", SLOW_LINKS)
def test_lost_packets_explain_a_single_stalled_step(tmp_path, direction):
    def tcp(sender, receiver):
        return {"resent_packets": 7 * SLOW_LINKS[direction](sender, receiver)}

    fault = only_fault(tmp_path, 7, lambda s, r: (s, r) == (2, 3), tcp=tcp, delayed=lambda step: step == 70)
    assert (fault.hosts, fault.direction, fault.kind) == (["h2"], direction, "loss")


@pytest.mark.parametrize("pattern", ["halo", "pipeline", "collective", "gpu"])
def test_simulated_jobs_with_skewed_clocks_on_any_number_of_workers(tmp_path, monkeypatch, pattern):
    monkeypatch.setattr(job, "BLOCK_ROWS", 2000)
    slow = Slowdown("network", [10, 11], 0.4, 0.7, 0.3)
    truth = simulate(tmp_path, Scenario(16, pattern, 200, slowdowns=[slow], ranks_per_host=2, clock_skew_s=0.05))
    spans = ((truth.start_unix_s + np.array([[0.4, 0.7], [0, 0.4], [0.7, truth.duration_s]])) * 1e9).astype(np.int64)

    def blame(team):
        links = links_of(tmp_path, team)
        return links and links.blame(spans[:1], spans[1:])

    alone = blame(Team())
    assert [fault.hosts for fault in alone] == [["node5"]]
    assert run_forked(2, blame) == alone


@given(st.lists(st.lists(st.integers(0, 10**13), max_size=5), max_size=5))
def test_sums_keep_their_total_and_their_bound_in_any_order(batches):
    tables = []
    for ordered in (batches, batches[::-1]):
        sums = TimedSums(("key",), ("count",), 0, 8)
        for batch in ordered:
            times_ns = np.array(batch, np.int64)
            sums.add({"key": times_ns % 2, "count": np.ones_like(times_ns)}, times_ns)
        tables.append({name: column.tolist() for name, column in sums.collect(Team()).items()})
    assert tables[0] == tables[1]
    assert sum(tables[0]["count"]) == sum(map(len, batches))
    assert max(tables[0]["slot"], default=0) < 8


def test_a_short_slow_span_in_a_long_run_keeps_its_slot():
    slots = {"slot": np.arange(4), "start_ns": 1000 * np.arange(4), "end_ns": 1000 * np.arange(1, 5)}
    is_slow, is_usual = divide(slots, np.array([[1200, 1250]]), np.array([[0, 1200], [1250, 4000]]))
    assert (is_slow.tolist(), is_usual.tolist()) == ([False, True, False, False], [True, False, True, True])
