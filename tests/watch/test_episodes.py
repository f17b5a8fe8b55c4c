"""Each slowdown is announced once, and once more when it is over, however its finding changes from look to look."""

from hypothesis import given, settings
from hypothesis import strategies as st

from gvarp.watch.episodes import Episodes
from gvarp.watch.look import Look


def finding(start_s, end_s, ranks=(1,), **keys):
    usual = {"cause": "cpu_contention", "confidence": "high", "pattern": "window", "lost_s": (end_s - start_s) / 2}
    usual |= {"own_work": False, "performance": 0.5, "job_lost_s": 0}
    return usual | {"start_s": start_s, "end_s": end_s, "ranks": list(ranks)} | keys


def events(looks, episodes=None):
    episodes = episodes or Episodes()
    return [(look.to_s, name, found["ranks"]) for look in looks for name, found in episodes.update(look)]


def so_far(now_s, *spans, from_s=0):
    return Look(
        from_s, now_s, [finding(max(a, from_s), min(b, now_s), *r) for a, b, *r in spans if a < now_s and b > from_s]
    )


@settings(max_examples=150)
@given(st.integers(5, 100), st.integers(5, 300), st.randoms(use_true_random=True))
def test_a_finding_that_wavers_is_one_episode(start_s, length_s, random):
    looks, end_s = [], start_s + length_s
    for now_s in range(1, end_s + 200):
        from_s = max(now_s // 60 - 1, 0) * 60
        first_s, last_s = max(start_s + random.uniform(-1, 1), from_s), min(end_s + random.uniform(-0.5, 0.5), now_s)
        ranks = [3, *random.sample(range(8), random.randint(0, 2))]
        found = finding(first_s, last_s, ranks, cause=random.choice(["cpu_contention", "cpu_slow"]))
        missed = now_s % 3 == 0 and random.random() < 0.3
        looks.append(Look(from_s, now_s, [] if missed or last_s <= first_s else [found]))
    looks.append(Look(0, end_s + 200, [finding(start_s, end_s, [3])], final=True))
    (announced_s, first, _), (over_s, second, _) = events(looks)
    assert (first, second) == ("slowdown", "recovered")
    assert announced_s <= start_s + 3 and end_s < over_s <= end_s + 5


def test_two_faults_are_two_episodes():
    told = events(so_far(now_s, (10, 30, [1]), (15, 20, [2]), (50, 60, [1])) for now_s in range(1, 70))
    assert told == [
        (11, "slowdown", [1]),
        (16, "slowdown", [2]),
        (23, "recovered", [2]),
        (33, "recovered", [1]),
        (51, "slowdown", [1]),
        (63, "recovered", [1]),
    ]


def test_a_lasting_slowdown_hides_no_other_cause_on_its_rank():
    looks = [Look(0, 40, [finding(10, 40)]), Look(0, 52, [finding(10, 52), finding(50, 52, cause="io")])]
    assert [name for _, name, _ in events(looks)] == ["slowdown", "slowdown"]
    together = Look(0, 20, [finding(4, 20, cause="blocked", lost_s=1), finding(5, 20)])
    assert [name for _, name, _ in events([together, together])] == ["slowdown", "slowdown"]


def test_a_mild_loss_that_lasts_hides_no_intruder_and_outlives_it():
    def look(now_s):
        steady = finding(0, now_s, [0, 1], pattern="throughout", lost_s=0.06 * now_s)
        return Look(0, now_s, [steady, *so_far(now_s, (30, 40)).findings])

    told = events(map(look, range(10, 60)))
    assert told == [(10, "slowdown", [0, 1]), (31, "slowdown", [1]), (43, "recovered", [1])]


def test_a_slowdown_that_has_become_the_windows_usual_speed_is_not_over():
    looks = [
        so_far(50, (40, 50)),
        Look(60, 170, []),
        so_far(180, (40, 180)),
        Look(240, 300, []),
        so_far(310, (40, 290)),
    ]
    assert events(looks) == [(50, "slowdown", [1]), (310, "recovered", [1])]


def test_a_standstill_does_not_end_the_slowdown_around_it():
    episodes = Episodes()
    assert events([so_far(20, (10, 20))], episodes) == [(20, "slowdown", [1])]
    episodes.note_hang(21, 30)
    assert events([so_far(31, (10, 21)), so_far(40, (10, 40))], episodes) == []


def test_stalls_that_keep_coming_back_stop_raising_alarms():
    stalls = [(start_s, start_s + 2) for start_s in range(10, 300, 10)]
    names = [name for _, name, _ in events(so_far(now_s, *stalls) for now_s in range(1, 330))]
    assert names == ["slowdown", "recovered"] * 3


def test_what_raises_no_alarm():
    episodes = Episodes()
    episodes.note_hang(100, 120)
    quiet = [
        finding(0, 10, [0], confidence="low"),
        finding(0, 10, [1], cause="unknown", performance=0.8),
        finding(0, 10, [2], cause="more_work", own_work=True),
        finding(0, 10, [3], lost_s=0.1),
        finding(0, 10, [4], cause="blocked", pattern="throughout"),
        finding(2, 12, [7], cause="gc"),
        finding(100, 121, [5], cause="blocked"),
    ]
    assert events([Look(0, 122, [*quiet, finding(118, 122.5, [6])], loop_s=10)], episodes) == [(122, "slowdown", [6])]


def test_steps_that_got_far_slower_raise_an_alarm_without_a_cause():
    assert events([Look(0, 30, [finding(20, 30, cause="unknown")])]) == [(30, "slowdown", [1])]
