"""Finds the file that a batch job's output goes to."""

import re
import subprocess
from pathlib import Path

_ANSWER_S = 5
_NO_TASK = "4294967294"  # what Slurm puts for %a outside an array


def output_file(job_id: str) -> Path | None:
    """None if Slurm does not tell. Only root could look at the job's descriptors before its script starts."""
    try:
        said = subprocess.run(["scontrol", "show", "job", job_id], capture_output=True, timeout=_ANSWER_S).stdout
    except (OSError, subprocess.TimeoutExpired):
        return None
    # The id of an array's last task is that of the array, and brings all tasks.
    records = said.decode(errors="surrogateescape").split("\n\n")
    record = next((record for record in records if record.startswith(f"JobId={job_id} ")), "")

    def field(name: str, value: str = r"[^\s(]+") -> str:
        found = re.search(rf"(?:^|\s){name}=({value})", record)
        return found[1] if found else ""

    task = field("ArrayTaskId") or _NO_TASK
    meanings = {"j": job_id, "J": job_id, "A": field("ArrayJobId") or job_id, "a": task, "b": task[-1], "%": "%"}
    meanings |= {"N": field("BatchHost"), "u": field("UserId"), "x": field("JobName", ".*")}
    meanings |= {"n": "0", "t": "0", "s": "batch"}

    def filled_in(found: re.Match[str]) -> str:
        value = meanings[found[2]]
        return value.zfill(min(int(found[1] or 0), 10)) if value.isdigit() else value

    # scontrol fills in only some of sbatch's patterns.
    name = re.sub(rf"%(\d*)([{''.join(meanings)}])", filled_in, field("StdOut", ".*"))
    return Path(name) if name else None
