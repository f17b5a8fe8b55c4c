"""A probe from end to end. Every rank runs these steps."""

import os
import time
from dataclasses import asdict, replace
from typing import Any

from threadpoolctl import threadpool_limits

from ..errors import GvarpError, UsageError
from . import environment
from .backends import Group
from .devices import Cpu, open_device
from .job import Job
from .joining import connect, make_groups
from .local import local_workloads
from .plan import COLLECTIVES, Plan
from .record import collective_measurements, local_measurements, make_record, own_samples
from .rounds import CollectiveTask, LocalTask, run_rounds
from .words import ranks_text

DEFAULT_SIZES = (8, 1 << 10, 64 << 10, 1 << 20, 8 << 20)
NCCL_SIZES = (*DEFAULT_SIZES, 128 << 20)  # its links need that much to fill


def probe(job: Job, plan: Plan) -> dict[str, Any] | None:
    """The record on rank 0, and None on the others."""
    world, start_unix_s, warnings = job.world, time.time(), list[str]()
    identity = environment.identity()
    hosts = world.share(identity["host"])
    choice, local_rank = "gpu" if plan.backend == "nccl" else plan.device, hosts[: world.rank].count(hosts[world.rank])
    device = job.each("opening the device", lambda: open_device(choice, local_rank, warnings))
    identity |= job.each("opening the device", device.identity)
    backend = _backend(world, plan, device, identity)

    wanted = [task for task in plan.tasks or COLLECTIVES if task in COLLECTIVES]
    groups = make_groups(plan.groups, hosts, warnings) if wanted else {}
    if wanted and world.size == 1:
        warnings.append("collectives are left out: they need two ranks or more, under mpirun, srun or torchrun")
    job.watchdog.step(f"connecting through {backend}")
    everyone = connect(world, backend, device, hosts) if groups else world
    collective = []
    for grouping, members in groups.items():
        group = everyone if len(members) == 1 else everyone.split(members)
        group.barrier()
        sizes = plan.sizes or (NCCL_SIZES if backend == "nccl" else DEFAULT_SIZES)
        for task in wanted:
            collective += [
                CollectiveTask(task, size, grouping, group) for size in ([0] if task == "barrier" else sizes)
            ]
    local = [LocalTask(workload, device) for workload in local_workloads(plan, device, warnings)]
    if not local and not collective:
        raise UsageError(f"nothing is left to measure: {'; '.join(warnings)}")
    facts = job.each("the environment check", lambda: environment.environment() | device.environment())
    facts |= world.environment() | everyone.environment() | {"device": device.kind, "backend": everyone.backend}

    job.watchdog.timeout_s = plan.timeout
    # One thread a rank, or the ranks of a host would fight for its cores, and figures depend on their binding.
    with threadpool_limits(1):
        rounds = run_rounds(job, local, collective, plan.duration)
    job.watchdog.step("gathering the samples")
    gathered = world.collect((identity, facts, own_samples(local, collective)))
    everyone.close()
    world.close()
    job.watchdog.close()
    if world.rank:
        return None
    identities, environments, samples = zip(*gathered, strict=True)
    lacking = dict.fromkeys(task.task for task in collective if not task.supported)
    warnings += [f"{task} is left out: this version of {backend} lacks it" for task in lacking]
    measurements = local_measurements(local, samples) + collective_measurements(collective, groups, samples)
    settings = asdict(replace(plan, device=device.kind, backend=everyone.backend)) | {"rounds": rounds}
    return make_record(start_unix_s, settings, identities, environments, groups, measurements, warnings)


def _backend(world: Group, plan: Plan, device: Cpu, identity: dict[str, Any]) -> str:
    # NCCL refuses two ranks on one GPU, unless they claim to be on different hosts.
    gpus = world.share(identity.get("gpu_id") and (os.environ.get("NCCL_HOSTID", identity["host"]), identity["gpu_id"]))
    without = [rank for rank, gpu in enumerate(gpus) if not gpu]
    if 0 < len(without) < world.size:
        raise GvarpError(
            f"{ranks_text(without)} found no GPU, but the others did; check those ranks' hosts, or give --device cpu"
        )
    apart = device.kind == "gpu" and len(set(gpus)) == world.size
    if plan.backend == "nccl" and not apart:
        raise GvarpError("NCCL needs a GPU for each rank; start fewer ranks on a host, or choose another --backend")
    return plan.backend if plan.backend != "auto" else "nccl" if apart else world.backend
