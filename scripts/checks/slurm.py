"""Traced jobs under srun, which a time limit of one minute kills: one at work on each MPI, and one that hangs.

It starts a Slurm of one node in namespaces of its own, which end with it. It needs root, and Debian's slurmctld,
slurmd, slurm-client, munge and iproute2.
"""

import os
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

from common import FAMILIES, build_tracer, require_mpi, run, verdict

import gvarp
from tests.safety.jobs import PROGRAMS, running, wait_until
from tests.safety.kills import MAX_LACK_S

NAMESPACES = ["unshare", "--net", "--uts", "--pid", "--fork", "--kill-child", "--mount-proc"]
PMI = {"openmpi": "pmix", "mpich": "pmi2"}
CONFIGURATION = """
ClusterName=check
SlurmctldHost=localhost
SlurmUser=root
AuthInfo=socket={0}/munge.socket
StateSaveLocation={0}
SlurmdSpoolDir={0}
SlurmctldPidFile={0}/slurmctld.pid
SlurmdPidFile={0}/slurmd.pid
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
NodeName=localhost CPUs=6
PartitionName=all Nodes=localhost Default=YES
"""


def start_slurm(folder: Path, daemons: ExitStack) -> None:
    run("hostname", "localhost")
    run("ip", "link", "set", "lo", "up")
    run("ip", "address", "add", "127.0.0.2/8", "dev", "lo")  # with only 127.0.0.1, Slurm's name look-ups fail
    (folder / "slurm.conf").write_text(CONFIGURATION.format(folder))
    (folder / "munge.key").write_bytes(os.urandom(128))
    os.environ["SLURM_CONF"] = str(folder / "slurm.conf")
    log = daemons.enter_context((folder / "daemons.log").open("w"))
    files = [f"--{name}-file={folder}/munge.{name}" for name in ("key", "pid", "seed")]
    munged = ["munged", "--foreground", "--force", f"--socket={folder}/munge.socket", *files]
    daemons.enter_context(running(munged, stdout=log, stderr=log))
    wait_until((folder / "munge.socket").exists)
    for name in ("slurmctld", "slurmd"):
        daemons.enter_context(running([name, "-D"], stdout=log, stderr=log))
    try:
        wait_until(lambda: run("sinfo", "-h", "-o", "%t", check=False).stdout.strip() == "idle", every_s=1)
    except AssertionError:
        sys.exit(f"Slurm did not start:\n{(folder / 'daemons.log').read_text()}")


def judge(name: str, job: subprocess.Popen, folder: Path) -> dict[str, bool]:
    said = job.communicate(timeout=300)[1]
    if "TIME LIMIT" not in said:
        return {f"{name}: the time limit killed it; srun said {said!r}": False}
    summary = gvarp.open_trace(folder / name).analyze().summary
    print(f"{name}: {summary['verdict']}")
    checks = {f"{name}: run {summary['run']}": summary["run"].startswith("slurm-") and summary["ranks"] == 2}
    if name == "hang":
        absent = [stuck["never_entered"] for stuck in summary["ending"]["collectives"]]
        return checks | {f"{name}: {absent} never entered": summary["ending"]["hung"] and absent == [[1]]}
    last_step_s = float((folder / f"{name}.out").read_text().split()[-1])
    lack_s = last_step_s - summary["start_unix_s"] - summary["ending"]["last_progress_s"]
    return checks | {f"{name}: it lacks {lack_s:.2f} s": lack_s <= MAX_LACK_S and not summary["ending"]["hung"]}


def main() -> int:
    if os.getpid() != 1:
        os.execvp("unshare", [*NAMESPACES, sys.executable, *sys.argv])
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        jsirun, mpis = build_tracer(folder), {family: require_mpi(family, folder) for family in FAMILIES}
        start_slurm(folder, stack)
        print(run("srun", "--version").stdout, end="")
        plans = [*((family, family, "steps.c", "forever") for family in FAMILIES), ("hang", "openmpi", "hang.c", "-")]
        jobs, checks = {}, {}
        for name, family, source, argument in plans:
            srun = ["srun", "-n", 2, "--time=1", f"--mpi={PMI[family]}", f"--output={folder / name}.out", "--error=all"]
            command = [*srun, jsirun, "-o", folder / name, mpis[family].compile(PROGRAMS / source), argument]
            env = mpis[family].env
            jobs[name] = stack.enter_context(running(command, env=env, stderr=subprocess.PIPE, text=True))
        for name, job in jobs.items():
            checks |= judge(name, job, folder)
    return verdict(checks)


if __name__ == "__main__":
    sys.exit(main())
