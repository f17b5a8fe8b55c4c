"""A real Slurm cluster of a head node and node1 to node4, in namespaces of this machine.

    python -m tests.slurm.cluster [COMMAND...]

runs the command, or a shell, on the head node and then removes the cluster. There, `on node2 COMMAND` runs something on
a node, whose link is its device `wire` and the head's `port2`. Each node has its own name, monotonic clock, process ids
and /dev/shm; all share the files and the cores. No route leads out. It needs root, and Debian's slurmctld, slurmd,
slurm-client, munge and iproute2.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from tests.support import environment, gvarp_cli, run

NODES = [f"node{number}" for number in range(1, 5)]
TOOLS = ("slurmctld", "slurmd", "sbatch", "munged", "ip", "unshare", "nsenter")
START_S = 60

HOSTS = "127.0.0.1 localhost\n10.78.0.100 head\n" + "".join(f"10.78.0.{node[-1]} {node}\n" for node in NODES)
CONFIGURATION = """
ClusterName=tests
SlurmctldHost=head
SlurmUser=root
AuthInfo=socket={folder}/munge.socket
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/%n
TmpFS={folder}/%n/tmp
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/%n/slurmd.pid
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_interval=1,sched_min_interval=0
NodeName=node[1-4] CPUs=32
PartitionName=all Nodes=ALL Default=YES
"""
# A shell is the first process of each host, since it collects the orphans. When the head's ends, the kernel ends all
# others, and the namespaces go with them. It ends when its input is closed, and so at the latest with this program.
HEAD = """
hostname head
mount --bind hosts /etc/hosts
mount --bind /dev/null /etc/resolv.conf
ip link add name wire type bridge
ip address add 10.78.0.100/24 dev wire
ip link set wire up
ip link set lo up
munged --force --socket="$PWD/munge.socket" --key-file=munge.key --pid-file=munge.pid --seed-file=munge.seed \\
    --log-file=munge.log
slurmctld -D &
for n in 1 2 3 4; do
    mkdir -p -m 1777 node$n/tmp
    mkfifo node$n/turn
    unshare --net --uts --ipc --mount-proc --pid --fork --time --monotonic ${n}000 bash -e node.sh $n &
    echo $! > node$n/unshare.pid
    read -r _ < node$n/turn
    ip link add port$n master wire up type veth peer name wire netns $!
    echo > node$n/turn
done
read -r _ || true
"""
NODE = """
hostname "node$1"
mount -t tmpfs tmpfs /dev/shm
echo > "node$1/turn"
read -r _ < "node$1/turn"
ip address add "10.78.0.$1/24" dev wire
ip link set wire up
ip link set lo up
mount -t sysfs sysfs "node$1/sys"
mount --bind "node$1/sys/class/net" /sys/class/net
mount --bind "node$1/sys/devices/virtual/net" /sys/devices/virtual/net
slurmd -D &
wait
"""
ON = """#!/bin/sh
parent=$(cat "{folder}/$1/unshare.pid") && shift
exec nsenter --all --target $(cat "/proc/$parent/task/$parent/children") env -C "$PWD" "$@"
"""
# More ranks than cores share this machine, and the nodes' only network is their wire.
MPI_SETTINGS = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_mpi_yield_when_idle": "1",
    "OMPI_MCA_hwloc_base_binding_policy": "none",
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self,vader,tcp",
    "OMPI_MCA_oob_tcp_if_include": "wire",
    "OMPI_MCA_btl_vader_single_copy_mechanism": "none",
    "PMIX_MCA_gds": "hash",
    "UCX_TLS": "self,tcp",
    "UCX_NET_DEVICES": "wire",
    "GLOO_SOCKET_IFNAME": "wire",
}
# Over TCP, one run of Debian's MPICH 4.0 in ten or twenty hangs in MPI_Finalize, also untraced. These options of sbatch
# are for its jobs that have to end by themselves.
MPICH_ON_ONE_NODE = ("--nodes=1", "--ntasks-per-node=2", "--export=ALL,UCX_TLS=sm")


@dataclass
class Cluster:
    folder: Path
    head_pid: int

    @property
    def env(self) -> dict[str, str]:
        path = f"{self.folder}/bin{os.pathsep}{os.environ['PATH']}"
        return MPI_SETTINGS | {"SLURM_CONF": str(self.folder / "slurm.conf"), "PATH": path}

    def command(self, *argv: object, cwd: Path | None = None) -> list[str]:
        """The words that run a command on the head node. It needs `env` too."""
        enter = ["nsenter", "--target", self.head_pid, "--net", "--uts", "--ipc", "--mount", "--pid"]
        return [str(word) for word in (*enter, "env", "-C", cwd or Path.cwd(), *argv)]

    def run(
        self, *argv: object, cwd: Path | None = None, env: dict | None = None, **options
    ) -> subprocess.CompletedProcess[str]:
        """On the head node, with the options of `support.run`."""
        return run(*self.command(*argv, cwd=cwd), env=self.env | (env or {}), **options)

    def submit(self, *argv: object, cwd: Path, env: dict | None = None) -> str:
        """The id of a new batch job."""
        return self.run("sbatch", "--parsable", *argv, cwd=cwd, env=env).stdout.strip()

    def requeue(self, job: str, limit_s: float = 180) -> None:
        """Slurm would hold the job back for two minutes."""
        end_s = time.monotonic() + limit_s
        self.run("scontrol", "requeue", job)
        while self.run("squeue", "-h", "-j", job, "-o%T").stdout != "PENDING\n":
            assert time.monotonic() < end_s, f"job {job} was not requeued"
            time.sleep(0.3)
        self.run("scontrol", "update", f"job={job}", "StartTime=now")

    def wait_for(self, *jobs: str, limit_s: float = 180) -> None:
        """Until they, or else all jobs, have left the queue, which they do after their epilogs."""
        end_s = time.monotonic() + limit_s
        chosen = [f"--jobs={','.join(jobs)}"] if jobs else []
        while states := self.run("squeue", "-h", "-o", "%i %T %r", *chosen).stdout.strip():
            assert time.monotonic() < end_s, f"still in the queue: {states}"
            time.sleep(0.3)


def is_available() -> bool:
    return os.geteuid() == 0 and all(map(shutil.which, TOOLS))


def site_lines(jsirun: Path, hooks: Path, results: Path) -> str:
    """What turns gvarp on for every job."""
    path = f"{jsirun.parent}{os.pathsep}{os.environ['PATH']}"
    return gvarp_cli("site", "-o", hooks, "--results", results, env={"PATH": path}).stdout


@contextmanager
def shared_folder() -> Iterator[Path]:
    """A temporary one, in which the jobs of any user can write."""
    with tempfile.TemporaryDirectory(prefix="gvarp-jobs-") as name:
        Path(name).chmod(0o1777)
        yield Path(name)


@contextmanager
def slurm_cluster(configuration: str = "") -> Iterator[Cluster]:
    """`configuration` is added to slurm.conf."""
    with tempfile.TemporaryDirectory(prefix="gvarp-slurm-") as name:
        folder = Path(name)
        folder.chmod(0o755)  # for jobs of other users
        for directory in ("bin", "state", *(f"{node}/sys" for node in NODES)):
            (folder / directory).mkdir(parents=True)
        files = {"hosts": HOSTS, "head.sh": HEAD, "node.sh": NODE, "bin/on": ON.format(folder=folder)}
        files["slurm.conf"] = CONFIGURATION.format(folder=folder) + configuration
        files["cgroup.conf"] = "CgroupPlugin=cgroup/v1\n"  # version 2's would ask systemd for a scope
        for file, text in files.items():
            (folder / file).write_text(text)
        (folder / "bin/on").chmod(0o755)
        (folder / "munge.key").write_bytes(os.urandom(128))
        (folder / "munge.key").chmod(0o600)

        namespaces = ["unshare", "--net", "--uts", "--ipc", "--mount-proc", "--pid", "--fork", "--kill-child"]
        env = os.environ | {"SLURM_CONF": str(folder / "slurm.conf")}
        with (
            (folder / "log").open("w") as log,
            subprocess.Popen(
                [*namespaces, "bash", "-e", "head.sh"],
                cwd=folder,
                env=env,
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                start_new_session=True,
            ) as head,
        ):
            yield _once_idle(folder, head)


def _once_idle(folder: Path, head: subprocess.Popen) -> Cluster:
    end_s = time.monotonic() + START_S
    while head.poll() is None and time.monotonic() < end_s:
        time.sleep(0.2)
        if all((folder / node / "slurmd.pid").exists() for node in NODES):
            cluster = Cluster(folder, int(Path(f"/proc/{head.pid}/task/{head.pid}/children").read_text()))
            if cluster.run("sinfo", "-h", "-o", "%t %D", check=False).stdout.split() == ["idle", str(len(NODES))]:
                return cluster
    raise RuntimeError(f"Slurm did not start:\n{(folder / 'log').read_text()}")


def main() -> int:
    if not is_available():
        sys.exit(f"This needs root, and {', '.join(TOOLS)}.")
    with slurm_cluster() as cluster:
        return subprocess.run(cluster.command(*sys.argv[1:] or ["bash"]), env=environment(cluster.env)).returncode


if __name__ == "__main__":
    sys.exit(main())
