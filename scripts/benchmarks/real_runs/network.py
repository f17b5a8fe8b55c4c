"""Spreads a job over up to four hosts, which are network namespaces on one bridge, and disturbs one host's link."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from random import Random

from .faults import Disturb, Fault, Plant, Truth
from .job import Failed, Job

MOST_HOSTS = 4
SUBNET = "10.77.0"
ADMIN_SUBNET = "10.78.0"  # for mpirun and the job's output, so that no fault delays the step log
SWITCH = 0  # the namespace of the bridge, in which mpirun runs
IDLE_BYTES = 10_000  # more than a new link carries without a job
TRAFFIC = Path(__file__).with_name("traffic.py")


class Hosts:
    """Host n is `node<n>`. Its device `wire` ends at the switch's `port<n>`. No route leads out of them."""

    def __init__(self, job: Job) -> None:
        self.job, self.count = job, min(len(job.cores), MOST_HOSTS)
        self.ranks_each = len(job.cores) // self.count

    def namespace(self, host: int) -> str:
        return f"real-runs-{os.getpid()}-{host}"

    def inside(self, host: int) -> list[str]:
        return ["ip", "netns", "exec", self.namespace(host)]

    def run(self, host: int, command: str) -> None:
        subprocess.run([*self.inside(host), "sh", "-ec", command], check=True, capture_output=True)

    def connect(self, cleanup: ExitStack) -> None:
        for host in range(self.count + 1):
            subprocess.run(["ip", "netns", "add", self.namespace(host)], check=True, capture_output=True)
            cleanup.callback(subprocess.run, ["ip", "netns", "delete", self.namespace(host)])
            self.plug(host, "wire", f"port{host}", SUBNET)
            self.plug(host, "admin", f"console{host}", ADMIN_SUBNET)

    def plug(self, host: int, device: str, port: str, subnet: str) -> None:
        if host == SWITCH:
            self.run(SWITCH, f"ip link add name {device} type bridge")
        else:
            peer = f"peer name {device} netns {self.namespace(host)}"
            self.run(SWITCH, f"ip link add {port} master {device} up type veth {peer}")
        address = f"{subnet}.{host or 100}/24"
        self.run(host, f"ip address add {address} dev {device}; ip link set {device} up; ip link set lo up")

    def launch_there(self) -> None:
        """Each host also has a name and a monotonic clock of its own."""
        job, agent = self.job, self.job.work / "agent"  # which stands in for ssh
        enter = f"ip netns exec real-runs-{os.getpid()}-$host unshare --uts --time --monotonic ${{host}}000"
        agent.write_text(f'#!/bin/sh\nhost=${{1##*.}}; shift\nexec {enter} sh -c "hostname node$host; $*"\n')
        agent.chmod(0o755)
        hosts = job.work / "hosts"
        hosts.write_text("".join(f"{SUBNET}.{n + 1} slots={self.ranks_each}\n" for n in range(self.count)))
        job.launcher = [*self.inside(SWITCH), *job.launcher, "--hostfile", str(hosts), "--map-by", "slot"]
        settings = {"plm": "rsh", "plm_rsh_agent": str(agent), "plm_rsh_no_tree_spawn": "1", "btl": "self,vader,tcp"}
        settings |= {"orte_default_hostfile": str(hosts), "btl_tcp_if_include": "wire", "oob_tcp_if_include": "admin"}
        job.environment |= {f"OMPI_MCA_{name}": value for name, value in settings.items()}

    def limit(self, host: int, direction: str, rate: str, burst: str, queue: str) -> None:
        """The queue for what a host receives lies in the switch, as it does in a real one."""
        place, device = (host, "wire") if direction == "out" else (SWITCH, f"port{host}")
        self.run(place, f"tc qdisc replace dev {device} root tbf rate {rate} burst {burst} limit {queue}")

    def bits_per_second(self, host: int, direction: str) -> float:
        """The mean over the next 0.8 s."""

        def count() -> int:
            devices = Path(f"/proc/{self.job.pid((host - 1) * self.ranks_each)}/net/dev").read_text()
            return int(devices.partition("wire:")[2].split()[8 if direction == "out" else 0])

        before = count()
        time.sleep(0.8)
        if count() < IDLE_BYTES:
            raise Failed("the ranks' messages do not pass the link")
        return 8 * (count() - before) / 0.8

    def traffic(self, host: int, *words: object) -> subprocess.Popen[bytes]:
        """Returns once it is ready. It runs on spare cores, so that it takes none from a rank."""
        binding = ["taskset", "-c", ",".join(map(str, self.job.spare_cores))]
        command = [*self.inside(host), *binding, sys.executable, "-IS", str(TRAFFIC), *map(str, words)]
        process = subprocess.Popen(command, stdout=subprocess.PIPE)
        if not (process.stdout and process.stdout.readline()):
            raise Failed(f"{TRAFFIC.name} {words[0]} ended with status {process.wait()}")
        return process


Prepare = Callable[[Hosts, int, Random, Truth], Disturb]


def on_hosts(prepare: Prepare | None) -> Plant:
    @contextmanager
    def plant(job: Job, random: Random, truth: Truth) -> Iterator[Disturb]:
        hosts = Hosts(job)
        with ExitStack() as cleanup:
            hosts.connect(cleanup)
            hosts.launch_there()
            if not prepare:
                yield None
                return
            host = random.randint(1, hosts.count)
            ranks = list(range((host - 1) * hosts.ranks_each, host * hosts.ranks_each))
            truth.update(hosts=[f"node{host}"], ranks=ranks)
            if hosts.count == 2:  # then nothing need tell the link's two ends apart
                truth.update(ranks=list(range(len(job.cores))), any_of_ranks=True)
            yield prepare(hosts, host, random, truth)

    return plant


def slow_link(direction: str) -> Prepare:
    """Limits one direction to a share of what it has been carrying."""

    def prepare(hosts: Hosts, host: int, random: Random, truth: Truth) -> Disturb:
        share = random.uniform(0.5, 0.9)

        def disturb(seconds: float) -> None:
            rate = f"{max(share * hosts.bits_per_second(host, direction), 1e5):.0f}bit"
            truth.update(direction=direction, note=f"limited to {rate}/s", start_unix_s=time.time())
            hosts.limit(host, direction, rate, "8kb", "16mb")
            time.sleep(seconds)
            hosts.limit(host, direction, "100gbit", "16mb", "16mb")  # removing the queue would drop its packets

        return disturb

    return prepare


def relayed(loses: bool) -> Prepare:
    """Takes the link off the bridge, and lets a relay carry its packets. Not every kernel has netem."""

    def prepare(hosts: Hosts, host: int, random: Random, truth: Truth) -> Disturb:
        loss = round(random.uniform(0.003, 0.02), 3) if loses else 0
        delay_s = 0 if loses else round(random.uniform(0.001, 0.003), 4)
        truth.update(direction="both", note=f"{loss:.1%} of the packets are lost, and all wait {delay_s} s")
        hosts.run(SWITCH, "ip link add detour type veth peer name back; ip link set detour up")
        hosts.run(SWITCH, "ip link set back master wire")

        def disturb(seconds: float) -> None:
            with hosts.traffic(SWITCH, "relay", seconds + 0.2, f"port{host}", "detour", loss, delay_s):
                truth["start_unix_s"] = time.time()
                hosts.run(SWITCH, f"ip link set back up; ip link set port{host} nomaster")
                time.sleep(seconds)
                hosts.run(SWITCH, f"ip link set port{host} master wire; ip link set back down")

        return disturb

    return prepare


def neighbour(hosts: Hosts, host: int, random: Random, truth: Truth) -> Disturb:
    """All links are Gigabit Ethernet. Another job fills one of them with a transfer to or from a server."""
    direction = random.choice(["out", "in"])
    truth.update(direction=direction, note="another process fills a link of 1 Gbit/s")
    for each in range(1, hosts.count + 1):
        for way in ("out", "in"):
            hosts.limit(each, way, "1gbit", "128kb", "4mb")

    def disturb(seconds: float) -> None:
        source, sink = (host, SWITCH) if direction == "out" else (SWITCH, host)
        address = f"{SUBNET}.{sink or 100}"
        with hosts.traffic(sink, "receive", seconds + 5, address), hosts.traffic(source, "send", seconds, address):
            truth["start_unix_s"] = time.time()

    return disturb


NETWORK_FAULTS = [
    Fault("hosts", on_hosts(None)),
    Fault("slow_sender", on_hosts(slow_link("out")), ("network",)),
    Fault("slow_receiver", on_hosts(slow_link("in")), ("network",)),
    Fault("packet_loss", on_hosts(relayed(loses=True)), ("network",), spare_cores=2),
    Fault("added_delay", on_hosts(relayed(loses=False)), ("network",), spare_cores=2),
    Fault("neighbour", on_hosts(neighbour), ("network",), spare_cores=2),
]
