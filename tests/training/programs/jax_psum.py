"""Two JAX processes on one GPU sum an array in each step. In the last five steps, rank 1 comes 0.2 s late."""

import os
import time

rank, address = int(os.environ["RANK"]), f"127.0.0.1:{os.environ['MASTER_PORT']}"
os.environ.update(NCCL_HOSTID=f"rank{rank}", XLA_PYTHON_CLIENT_PREALLOCATE="false")

import jax  # noqa: E402
import numpy as np  # noqa: E402
from jax.sharding import Mesh, NamedSharding, PartitionSpec  # noqa: E402

jax.distributed.initialize(address, 2, rank, local_device_ids=[0], coordinator_bind_address=address)
mesh = Mesh(np.array(jax.devices()), ("ranks",))
rows = jax.make_array_from_process_local_data(NamedSharding(mesh, PartitionSpec("ranks")), np.ones((1, 1000), "f"))
total = jax.jit(lambda values: values.sum(0), out_shardings=NamedSharding(mesh, PartitionSpec()))
for step in range(10):
    time.sleep(0.2 * (rank == 1 and step >= 5))
    total(rows).block_until_ready()
