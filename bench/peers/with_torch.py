"""PyTorch and torchaudio."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional

from fastasc.backend.values import LOG_FLOOR, Clips, MelBank, Network, Training
from fastasc.benchmark.timing import Work
from fastasc.benchmark.workloads import LEARNING_RATE, SAMPLE_RATE, SOURCE_RATE
from peers.data import aligned_layers, frame_targets, stacked

torch._dynamo.config.recompile_limit = 64
_compile = partial(torch.compile, dynamic=False)


def training(
    job: Training, steps: int, device: str, *, bf16: bool, compiled: bool, graphed: bool = False
) -> Work:
    """``compiled`` covers the whole step, update included. One graph holds all the steps."""
    on_device = partial(torch.tensor, device=device)
    inputs, targets = on_device(stacked(job.network, job.frames)), on_device(frame_targets(job))
    parameters = [on_device(p) for each in job.network.layers for p in (each.weights.T, each.bias)]
    parameters = [p.contiguous().requires_grad_(not compiled) for p in parameters]

    def loss_of(parameters: list[Tensor], rows: Tensor) -> Tensor:
        values = inputs[rows]
        with torch.autocast(device, torch.bfloat16, enabled=bf16, cache_enabled=False):
            for layer, rate in enumerate(job.dropout):
                values = functional.dropout(values.relu() if layer else values, rate)
                values = functional.linear(values, *parameters[2 * layer : 2 * layer + 2])
            return functional.cross_entropy(values, targets[rows])

    step = (_compiled_step if compiled else _eager_step)(job, parameters, loss_of)
    batches = torch.zeros((steps, job.batch_size), dtype=torch.int64, device=device)

    def take_steps() -> Tensor:
        return [step(rows) for rows in batches.random_(len(inputs))][-1]

    run = _graph(take_steps) if graphed else take_steps
    return Work(lambda: run().item(), steps * job.batch_size)


def _eager_step(job: Training, parameters: list[Tensor], loss_of: Callable) -> Callable:
    optimiser = torch.optim.SGD(
        parameters, LEARNING_RATE, job.momentum, weight_decay=job.weight_decay, fused=True
    )

    def step(rows: Tensor) -> Tensor:
        optimiser.zero_grad()
        loss = loss_of(parameters, rows)
        loss.backward()
        optimiser.step()
        return loss.detach()

    return step


def _compiled_step(job: Training, parameters: list[Tensor], loss_of: Callable) -> Callable:
    velocities = [torch.zeros_like(p) for p in parameters]

    @_compile(fullgraph=True)
    def step(rows: Tensor) -> Tensor:
        gradients, loss = torch.func.grad_and_value(loss_of)(parameters, rows)
        for values, velocity, gradient in zip(parameters, velocities, gradients, strict=True):
            velocity.mul_(job.momentum).add_(gradient + job.weight_decay * values)
            values.sub_(LEARNING_RATE * velocity)
        return loss

    return step


def _graph(function: Callable[[], Tensor]) -> Callable[[], Tensor]:
    graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        function()  # compiles, and makes the optimiser's state
    with torch.cuda.graph(graph, stream=stream):
        result = function()

    def replay() -> Tensor:
        graph.replay()
        return result

    return replay


def inference(network: Network, frames: Clips, device: str, *, bf16: bool, compiled: bool) -> Work:
    """For clips of one length. Bias and ReLU are cuBLASLt's epilogue on a GPU."""
    dtype = torch.bfloat16 if bf16 else torch.float32
    on_device = partial(torch.tensor, device=device)
    *hidden, head = [[on_device(p, dtype=dtype) for p in pair] for pair in aligned_layers(network)]
    mean, scale = on_device(network.mean), on_device(network.scale)
    clips = on_device(frames.values).reshape(len(frames), -1, network.bands)
    length, (classes,) = clips.shape[1], network.heads
    window = torch.arange(network.context, device=device) - network.context // 2
    windows = (torch.arange(length, device=device)[:, None] + window).clamp(0, length - 1)

    def stack(clips: Tensor) -> Tensor:
        return ((clips - mean) * scale).to(dtype)[:, windows].reshape(-1, len(hidden[0][0]))

    def pool(logits: Tensor) -> Tensor:
        return logits[:, :classes].float().softmax(1).reshape(-1, length, classes).mean(1)

    if compiled:
        stack, pool = _compile(stack), _compile(pool)

    def score(clips: Tensor) -> Tensor:
        values = stack(clips)
        for weights, bias in hidden:
            values = torch._addmm_activation(bias, values, weights)
        return pool(torch.addmm(head[1], values, head[0]))

    groups = clips.split(len(clips) if device == "cuda" else 1)  # a CPU's cache holds one clip
    return Work(lambda: torch.cat([score(group) for group in groups]).cpu().numpy(), frames.total)


def stft_logmel(audio: Clips, bank: MelBank, device: str) -> Work:
    window, filters = (
        torch.tensor(values, device=device) for values in (bank.window, bank.filters)
    )

    def logmel(clips: Tensor) -> Tensor:
        spectrum = torch.stft(
            clips, bank.n_fft, bank.hop, window=window, pad_mode="constant", return_complex=True
        ).mT
        return torch.log((spectrum.real**2 + spectrum.imag**2) @ filters.T + LOG_FLOOR)

    return _over_clips(logmel, audio, device, SAMPLE_RATE)


def torchaudio_logmel(audio: Clips, bank: MelBank, device: str) -> Work:
    from torchaudio.transforms import MelSpectrogram

    mel = MelSpectrogram(
        SAMPLE_RATE,
        n_fft=bank.n_fft,
        hop_length=bank.hop,
        n_mels=bank.bands,
        window_fn=lambda _: torch.tensor(bank.window),
        pad_mode="constant",
        norm="slaney",
        mel_scale="slaney",
    ).to(device)
    return _over_clips(lambda clips: (mel(clips) + LOG_FLOOR).log().mT, audio, device, SAMPLE_RATE)


def torchaudio_resampling(audio: Clips, device: str) -> Work:
    """With its default filter, which is shorter than ours and lets more alias through."""
    from torchaudio.transforms import Resample

    return _over_clips(Resample(SOURCE_RATE, SAMPLE_RATE).to(device), audio, device, SOURCE_RATE)


def _over_clips(function: Callable, audio: Clips, device: str, sample_rate: int) -> Work:
    clips = torch.tensor(audio.values, device=device).reshape(len(audio), -1)
    groups = clips.split(len(clips) if device == "cuda" else 1)

    def run() -> object:
        last = [function(group) for group in groups][-1]
        return last[-1, -1].cpu().numpy()

    return Work(run, audio.total / sample_rate)
