"""Two epochs, each with an evaluation, after a set-up that calls compiled functions too."""

import time

import jax
import jax.numpy as jnp

import gvarp

with gvarp.region("start"):  # on a CPU, nothing else starts the recording
    pass
square = jax.jit(lambda weights: (weights**2).sum())
update = jax.jit(lambda weights: weights - 0.1 * jax.grad(square)(weights))
weights = jax.jit(lambda: jnp.ones(4))()
for _ in range(2):
    for _ in range(10):
        weights = update(weights)  # updates
        jnp.sum(weights)
        time.sleep(0.05)
    for _ in range(3):
        loss = square(weights)
print(loss, update.__call__(weights=weights).shape)
