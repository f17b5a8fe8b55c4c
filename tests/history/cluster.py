"""Result directories of a made-up cluster, as far as a history reads them."""

import json
import random
from statistics import median

START_S, HOUR_S = 1_800_000_000, 3600


def finding(host, cause="cpu_contention", **changes):
    usual = {"hosts": [host], "ranks": [5], "confidence": "high", "pattern": "window", "sentence": ""}
    return usual | {"cause": cause, "lost_s": 20, "job_lost_s": 10} | changes


def write_job(directory, hour, speeds, work=None, proven=False, reference=True, cpus=None, **changes):
    """`speeds` and `work` are by host; a host has four ranks. The job computes for 80 s of its 100 s."""
    paces = {host: speed / (work or {}).get(host, 1) for host, speed in speeds.items()}
    rows = [
        {
            "host": host,
            "ranks": 4,
            "speed": paces[host] / median(paces.values()) if len(speeds) > 1 else None,
            "proven": proven,
            "reference_ps": 1e6 / speed if reference else None,
            "cpu": (cpus or {}).get(host, "EPYC"),
        }
        for host, speed in speeds.items()
    ]
    summary = {
        "format": 2,
        "gvarp": "1",
        "run": directory.name,
        "command": ["app"],
        "ranks": 4 * len(speeds),
        "start_unix_s": START_S + hour * HOUR_S,
        "duration_s": 100,
        "budget": {"compute_s": 80},
        "sensitivity": {"calc": 0.1},
        "findings": [],
        "host_speeds": rows,
    }
    directory.mkdir(parents=True)
    (directory / "summary.json").write_text(json.dumps(summary | changes))
    (directory / "host.csv").write_text("".join(f"{4 * i + k},{h}\n" for i, h in enumerate(speeds) for k in range(4)))
    return directory


def write_month(folder, seed, slow, jobs=200, hosts=100):
    """Jobs of 2 to 16 hosts with 1% noise. Of the four programs, one is uneven, and in one rank 0 does more.

    One job in four is disturbed on one of its hosts. `slow` gives a host's speed.
    """
    chance = random.Random(seed)
    for job in range(jobs):
        names = sorted(f"node{n:02}" for n in chance.sample(range(hosts), chance.choice([2, 4, 8, 16])))
        speeds = {name: slow.get(name, 1) * chance.gauss(1, 0.01) for name in names}
        program = chance.choice(["even", "counted", "uneven", "writer"])
        work = {"uneven": {n: 1.3 - 0.3 * i / len(names) for i, n in enumerate(names)}, "writer": {names[0]: 1.2}}
        findings = [finding(chance.choice(names))] if chance.random() < 0.25 else []
        options = {"command": [program], "findings": findings, "proven": program == "counted"}
        write_job(folder / f"job{job}", job * 3.6, speeds, work.get(program), **options)
    return folder
