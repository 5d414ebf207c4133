"""JAX, with all the steps of a run in one compiled loop."""

from functools import partial
from typing import Any

import jax
from jax import Array
from jax import numpy as jnp

from fastasc.backend.training import Training
from fastasc.benchmark.plain import stacked
from fastasc.benchmark.timing import Work
from fastasc.benchmark.workloads import learning_rate
from peers.data import frame_targets


def training(job: Training, steps: int, device: str, *, bf16: bool) -> Work:
    dtype = jnp.bfloat16 if bf16 else jnp.float32
    put = partial(jax.device_put, device=jax.devices(device)[0])
    data = put((stacked(job.network, job.frames), frame_targets(job)))
    layers = put([(layer.weights, layer.bias) for layer in job.network.layers])
    state = layers, jax.tree.map(jnp.zeros_like, layers), put(jax.random.key(0))

    def loss_of(layers: Any, values: Array, targets: Array, key: Array) -> Array:
        for index, ((weights, bias), rate) in enumerate(zip(layers, job.dropout, strict=True)):
            keep = jax.random.bernoulli(jax.random.fold_in(key, index), 1 - rate, values.shape)
            values = jnp.where(keep, (jax.nn.relu(values) if index else values) / (1 - rate), 0)
            values = values.astype(dtype) @ weights.astype(dtype) + bias.astype(dtype)
        logs = jax.nn.log_softmax(values.astype(jnp.float32))
        return -jnp.take_along_axis(logs, targets[:, None], axis=1).mean()

    @partial(jax.jit, donate_argnums=0)
    def take_steps(state: Any, inputs: Array, targets: Array) -> tuple[Any, Array]:
        def step(state: Any, draws: tuple[Array, Array]) -> tuple[Any, Array]:
            (layers, velocities), (rows, key) = state, draws
            loss, gradients = jax.value_and_grad(loss_of)(layers, inputs[rows], targets[rows], key)
            velocities = jax.tree.map(
                lambda v, g, p: job.momentum * v - learning_rate(job) * (g + job.weight_decay * p),
                *(velocities, gradients, layers),
            )
            return (jax.tree.map(jnp.add, layers, velocities), velocities), loss

        keys = jax.random.split(state[2], steps + 2)
        batches = jax.random.randint(keys[0], (steps, job.batch_size), 0, len(inputs))
        learnt, losses = jax.lax.scan(step, state[:2], (batches, keys[2:]))
        return (*learnt, keys[1]), losses[-1]

    def run() -> float:
        nonlocal state
        state, loss = take_steps(state, *data)
        return float(loss)

    return Work(run, steps * job.batch_size)
