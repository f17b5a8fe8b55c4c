"""python -m scripts.benchmarks.slurm_history RESULTS: does `gvarp history` find the one node with a slow link?

It runs 20 plain batch jobs on the tests' Slurm cluster, with gvarp turned on for the whole site. They have two to four
nodes, by lot, and node3 can send only 400 Mbit/s, which makes a step about a sixth longer.
RESULTS is a new directory, which is kept.
"""

import random
import sys
from pathlib import Path

from tests.mpi_family import find_mpi
from tests.slurm.cluster import NODES, shared_folder, slurm_cluster
from tests.support import GVARP, ROOT, gvarp_cli

SEED, JOBS, SECONDS, STEP_US, FAULTY = 1, 20, 3, 10_000, "node3"
SLOW_LINK = "tc qdisc add dev wire root tbf rate 400mbit burst 8kb limit 4mb"
MESSAGE_BYTES = (32_000, 48_000, 64_000)


def main(results: Path) -> int:
    chance = random.Random(SEED)
    with shared_folder() as work:
        mpi = find_mpi("openmpi", work)
        assert mpi, "Open MPI is not installed"
        program = mpi.compile(ROOT / "tests/slurm/ring.c", f"-DSTEP_US={STEP_US}")
        with slurm_cluster(gvarp_cli("site", "-o", work / "hooks", "--results", results).stdout) as cluster:
            cluster.run("on", FAULTY, "sh", "-c", SLOW_LINK)
            # The nodes share this machine's cores, so the jobs run one by one.
            for _ in range(JOBS):
                nodes = ",".join(sorted(chance.sample(NODES, chance.choice([2, 3, 3, 4]))))
                script = f"srun --mpi=pmix {program} {SECONDS} {chance.choice(MESSAGE_BYTES)}"
                job = cluster.submit(f"--nodelist={nodes}", f"-N{nodes.count(',') + 1}", f"--wrap={script}", cwd=work)
                cluster.wait_for()
                print(f"job {job} on {nodes}", flush=True)
            print(cluster.run(*GVARP, "history", results).stdout)
            excluded = cluster.run(*GVARP, "history", results, "--exclude").stdout.strip()
            job = cluster.submit(f"--exclude={excluded}", "-N3", "--wrap=echo $SLURM_JOB_NODELIST", cwd=work)
            cluster.wait_for()
            print(f"--exclude={excluded} gave the next job {(work / f'slurm-{job}.out').read_text()}", end="")
    return int(excluded != FAULTY)


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]).absolute()))
