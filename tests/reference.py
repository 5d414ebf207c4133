"""What every backend must compute, in plain float64 NumPy. It shares no code with the kernels."""

from dataclasses import replace

import numpy as np
from scipy.special import expit, log_expit

from fastasc.backend.filters import LOG_FLOOR
from fastasc.backend.values import Layer

WORD = 0xFFFFFFFF


def scramble(x):
    x = (x ^ (x >> 16)) * 0x85EBCA6B & WORD
    x = (x ^ (x >> 13)) * 0xC2B2AE35 & WORD
    return x ^ (x >> 16)


def derive_key(key, index):
    """Takes Python integers or uint64 arrays."""
    return scramble((key + (index + 1) * 0x9E3779B9) & WORD)


def dropout_factors(seed, step, layer, shape, rate):
    """What each input of a layer is multiplied by: 0 or 1 / (1 - rate)."""
    key = derive_key(derive_key(scramble(seed), layer + 1), step)
    draws = derive_key(key, np.arange(np.prod(shape), dtype=np.uint64)).reshape(shape)
    rate = float(np.float32(rate))
    return (draws >= int(rate * 2**32)) / (1 - rate)


def augmentation(seed, step, rows):
    """For each row of a batch, a uniform draw for mixup and a nearly normal one for jitter."""
    key = derive_key(derive_key(scramble(seed), 2**31), step)
    words = derive_key(key, np.arange(2 * rows, dtype=np.uint64))
    byte_sums = np.uint32(words[1::2, None]).view(np.uint8).sum(axis=1, dtype=float)
    return (words[::2] >> 8) / 2**24, (byte_sums - 510) / 147.8


def shuffled(position, count, seed, epoch, *, partner=False):
    """The frame that an epoch shows at `position`, or the one that it is mixed with."""
    key = derive_key(derive_key(scramble(seed), 0), epoch)
    if partner:
        key = derive_key(key, 4)
    side = 2
    while side * side < count:
        side *= 2
    while True:
        high, low = divmod(position, side)
        for turn in range(4):
            high, low = low, high ^ derive_key(derive_key(key, turn), low) % side
        position = high * side + low
        if position < count:
            return position


def to_bf16(values):
    """Round to the nearest bfloat16, ties to even."""
    bits = np.asarray(values, np.float32).view(np.uint32)
    rounded = (bits + 0x7FFF + (bits >> 16 & 1)) & 0xFFFF0000
    return rounded.view(np.float32).astype(np.float64)


def unrounded(values):
    return np.asarray(values, np.float64)


def resample(samples, polyphase):
    """One clip at the new rate."""
    count = -(-len(samples) * polyphase.up // polyphase.down)
    whole, phase = np.divmod(np.arange(count) * polyphase.down, polyphase.up)
    width = polyphase.taps.shape[1]
    padded = np.pad(unrounded(samples), (polyphase.lead, width))
    return (padded[whole[:, None] + np.arange(width)] * polyphase.taps[phase]).sum(axis=1)


def logmel(samples, bank):
    """One clip's frames × bands."""
    padded = np.pad(unrounded(samples), bank.n_fft // 2)
    frames = np.lib.stride_tricks.sliding_window_view(padded, bank.n_fft)[:: bank.hop]
    power = np.abs(np.fft.rfft(frames * bank.window)) ** 2
    logs = np.log(power @ bank.filters.T + LOG_FLOOR)
    return np.maximum(logs, logs.max(axis=1, keepdims=True) - bank.depth)


def pool_frames(frames, pools):
    """One clip's rows."""
    x, parts = unrounded(frames), []
    for kind, columns, first, taps, step in pools.pools:
        times = np.arange(0, len(x), pools.stride)[:, None] + first + step * np.arange(taps)
        own, previous, earlier = (
            x[(times - lag * step).clip(0, len(x) - 1)][..., columns] for lag in (0, 1, taps)
        )
        gain = (own - earlier).mean(axis=1)
        results = {
            "mean": own.mean(axis=1),
            "root": np.sqrt(np.abs(own.mean(axis=1))),
            "max": own.max(axis=1),
            "min": own.min(axis=1),
            "flux": np.abs(own - previous).mean(axis=1),
            "rise": gain.clip(min=0) ** 2,
            "fall": gain.clip(max=0) ** 2,
        }
        parts.append(results[kind])
    return np.hstack(parts)


def contrasts(cells, background):
    """One clip's channels."""
    levels, flux = np.hsplit(cells, 2)
    now, bands = np.sqrt((levels - background - 0.8).clip(min=0) + 0.25), np.arange(flux.shape[1])
    before, floor = np.vstack([now[:1], now[:-1]]), background.mean(axis=1, keepdims=True)

    def grouped(values, size=8):
        return values.reshape(len(values), -1, size).mean(axis=2)

    def moved(values, gap):
        return values[:, (bands + gap).clip(0, bands[-1])]

    glide = grouped((moved(now + before, 1) - moved(now + before, -1)) * (now - before))
    ripples = (np.abs(moved(now, gap) - 2 * now + moved(now, -gap)) for gap in (1, 2, 4))
    return np.hstack(
        [
            *(grouped(now, size) for size in (1, 2, 4, 8)),
            grouped(levels - floor, 2),
            *map(grouped, (background - floor, flux, *ripples)),
            glide.clip(min=0),
            -glide.clip(max=0),
        ]
    )


def windows(network, frames):
    """The stacked matrix that the kernels never build: a normalised window for every frame."""
    around = np.arange(network.context) - network.context // 2
    stacked = []
    for clip in range(len(frames)):
        normal = (unrounded(frames[clip]) - network.mean) * network.scale
        neighbours = (np.arange(len(normal))[:, None] + around).clip(0, len(normal) - 1)
        stacked.append(normal[neighbours].reshape(len(normal), -1))
    return np.concatenate(stacked)


def log_softmax(logits):
    shifted = logits - logits.max(axis=1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True))


def probabilities(logits, link):
    return expit(logits) if link == "sigmoid" else np.exp(log_softmax(logits))


def cross_entropy(logits, truth, link):
    """One head's loss, summed over its rows, and the gradient of that sum."""
    if link == "sigmoid":
        logs = truth * log_expit(logits) + (1 - truth) * log_expit(-logits)
        return -logs.sum(), expit(logits) - truth
    log_p = log_softmax(logits)
    return -(truth * log_p).sum(), np.exp(log_p) * truth.sum(axis=1, keepdims=True) - truth


def forward(parameters, inputs, masks, operand):
    """The inputs of every layer, after dropout, and the logits."""
    seen = []
    for (weights, bias), mask in zip(parameters, masks, strict=True):
        seen.append(operand(inputs * mask))
        outputs = seen[-1] @ operand(weights) + bias
        inputs = np.maximum(outputs, 0)
    return seen, outputs


def scores(network, frames, *, bf16=False):
    """Each clip's mean probabilities and shares of votes."""
    parameters = [(layer.weights, layer.bias) for layer in network.layers]
    operand = to_bf16 if bf16 else unrounded
    _, logits = forward(parameters, windows(network, frames), [1] * len(parameters), operand)
    winners = np.eye(logits.shape[1])[logits.argmax(axis=1)]
    return tuple(
        np.array([rows.mean(axis=0) for rows in np.split(by_frame, frames.offsets[1:-1])])
        for by_frame in (probabilities(logits, network.link), winners)
    )


def to_pairs(layers):
    return [(unrounded(layer.weights), unrounded(layer.bias)) for layer in layers]


def to_layers(pairs):
    return tuple(Layer(np.float32(weights), np.float32(bias)) for weights, bias in pairs)


class Trainer:
    """The `Trainer` protocol. With `bf16`, each operand of a product is rounded to bfloat16."""

    def __init__(self, training, *, bf16=False):
        self.training = training
        self.operand = to_bf16 if bf16 else unrounded
        self.parameters = to_pairs(training.network.layers)
        self.velocities = to_pairs(training.velocity) or [
            tuple(map(np.zeros_like, pair)) for pair in self.parameters[training.frozen :]
        ]
        self.windows = windows(training.network, training.frames)
        self.clips = np.repeat(np.arange(len(training.frames)), training.frames.lengths)
        if len(training.targets) == len(self.windows):
            self.clips = np.arange(len(self.windows))
        self.step = training.first_step
        self.loss = 0.0

    def batch(self, step):
        """A step's inputs before dropout, each row's two clips and their shares, and the masks."""
        training, total = self.training, len(self.windows)
        epoch, batch = divmod(step, training.steps_per_epoch)
        positions = range(total)[batch * training.batch_size :][: training.batch_size]
        shown = [
            [shuffled(at, total, training.seed, epoch, partner=p) for p in (False, training.mixup)]
            for at in positions
        ]
        uniform, normal = augmentation(training.seed, step, len(shown))
        shares = np.stack([1 - training.mixup * uniform, training.mixup * uniform], axis=1)
        inputs = (shares[..., None] * self.windows[shown]).sum(axis=1)
        if training.jitter is not None:
            normalised = unrounded(training.jitter) * training.network.scale
            inputs += np.outer(normal, np.tile(normalised, training.network.context))
        masks = [
            dropout_factors(training.seed, step, index, (len(shown), layer.inputs), rate)
            for index, (layer, rate) in enumerate(
                zip(training.network.layers, training.dropout, strict=True)
            )
        ]
        return inputs, self.clips[shown], shares, masks

    def loss_and_gradients(self, step):
        """The loss summed over a step's batch, and its gradients over a full batch's rows."""
        training = self.training
        full_batch = min(training.batch_size, len(self.windows))
        inputs, clips, shares, masks = self.batch(step)
        seen, logits = forward(self.parameters, inputs, masks, self.operand)

        loss, errors = 0.0, []
        edges = np.cumsum([0, *training.network.heads])
        for head, weight in enumerate(training.head_weights):
            columns, targets = slice(*edges[head : head + 2]), training.targets[clips]
            if targets.dtype == np.int32:
                targets = np.eye(training.network.heads[head])[targets[..., head]]
            else:
                targets = targets[..., columns]
            truth = (shares[..., None] * targets).sum(axis=1)
            own, error = cross_entropy(logits[:, columns], truth, training.network.link)
            loss += weight * own
            errors.append(error * weight / full_batch)

        deltas, gradients = np.hstack(errors), []
        for (weights, _), below, mask in zip(
            self.parameters[::-1], seen[::-1], masks[::-1], strict=True
        ):
            deltas = self.operand(deltas)
            gradients.insert(0, (below.T @ deltas, deltas.sum(axis=0)))
            deltas = deltas @ self.operand(weights).T * mask * (below > 0)
        return loss, gradients

    def run(self, steps, rate):
        training = self.training
        for _ in range(steps):
            loss, gradients = self.loss_and_gradients(self.step)
            for layer, velocities in enumerate(self.velocities, start=training.frozen):
                share = training.rate_shares[layer] if training.rate_shares else 1
                for values, velocity, gradient in zip(
                    self.parameters[layer], velocities, gradients[layer], strict=True
                ):
                    velocity *= training.momentum
                    velocity -= share * rate * (gradient + training.weight_decay * values)
                    values += velocity
            self.loss += loss
            self.step += 1

    def take_loss(self):
        loss, self.loss = self.loss, 0.0
        return loss

    def network(self):
        return replace(self.training.network, layers=to_layers(self.parameters))

    def velocity(self):
        return to_layers(self.velocities)
