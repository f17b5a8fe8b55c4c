"""The evidence of format 2 reads as that of format 3."""

import numpy as np
import pytest

from gvarp.analysis.read.older_formats import update_evidence
from gvarp.trace.files import Process
from gvarp.trace.format import Activity

MS = 10**6


def columns(names, *rows):
    return dict(zip(names.split(), np.array(rows, np.int64).T.copy(), strict=True))


@pytest.mark.parametrize("version", [2, 3])
def test_loaders_channels_and_throttling(version):
    labels = dict(enumerate(["DataLoader", "sleep", "pipe", "/dev/pts/3", "/data/pipe"], 1))
    kinds = [Activity.DATA_LOADER] * 2 + [Activity.FILE_WRITE] * 3
    activities = columns("rank kind label busy_ns", *[(0, kind, i, MS) for i, kind in enumerate(kinds, 1)])
    # 32 busy cores that stood still for 2 ms; one core for 50 ms; and no reading.
    rows = (0, 100 * MS, 64 * MS, 31_360), (0, 100 * MS, 50 * MS, 500), (0, 100 * MS, -1, 0)
    samples = columns("rank span_ns throttled_ns quota_millicores", *rows)
    update_evidence(activities, samples, {0: Process(labels=labels, version=version)})
    if version == 2:
        kinds[1:4] = [Activity.BLOCKED] * 3
    assert activities["kind"].tolist() == kinds
    assert samples["throttled_ns"] == pytest.approx([(2 if version == 2 else 64) * MS, 50 * MS, -1])
