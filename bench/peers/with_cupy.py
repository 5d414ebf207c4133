"""Plain CuPy: cuBLAS products in fp32 and a backward pass by hand. It cannot be graphed."""

import cupy

from fastasc.backend.training import Training
from fastasc.benchmark.plain import stacked
from fastasc.benchmark.timing import Work
from fastasc.benchmark.workloads import learning_rate
from peers.data import frame_targets


def training(job: Training, steps: int) -> Work:
    inputs, targets = map(cupy.asarray, (stacked(job.network, job.frames), frame_targets(job)))
    layers = [(cupy.array(layer.weights), cupy.array(layer.bias)) for layer in job.network.layers]
    velocities = [tuple(map(cupy.zeros_like, layer)) for layer in layers]
    one_hot = cupy.eye(job.network.heads[0], dtype=cupy.float32)
    rng = cupy.random.default_rng(0)
    descend = cupy.ElementwiseKernel(
        "float32 gradient",
        "float32 value, float32 velocity",
        f"velocity = {job.momentum}f * velocity"
        f" - {learning_rate(job)}f * (gradient + {job.weight_decay}f * value); value += velocity",
    )

    def step(rows: cupy.ndarray) -> cupy.ndarray:
        values, seen = inputs[rows], []
        for (weights, bias), rate in zip(layers, job.dropout, strict=True):
            keep = rng.random(values.shape, cupy.float32) >= rate
            seen.append((cupy.maximum(values, 0) if seen else values) * keep / (1 - rate))
            values = seen[-1] @ weights + bias
        powers, truth = cupy.exp(values - values.max(1, keepdims=True)), one_hot[targets[rows]]
        probabilities = powers / powers.sum(1, keepdims=True)
        deltas = (probabilities - truth) / len(rows)
        for index in reversed(range(len(layers))):
            gradients = seen[index].T @ deltas, deltas.sum(0)
            if index:
                deltas = deltas @ layers[index][0].T * (seen[index] > 0) / (1 - job.dropout[index])
            for operands in zip(gradients, layers[index], velocities[index], strict=True):
                descend(*operands)
        return probabilities * truth

    def run() -> float:
        last = [step(rows) for rows in rng.integers(0, len(inputs), (steps, job.batch_size))][-1]
        return float(-cupy.log(last.sum(1)).mean())

    return Work(run, steps * job.batch_size)
