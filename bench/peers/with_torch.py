"""PyTorch and torchaudio."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional

from fastasc.backend.filters import LOG_FLOOR, MelBank
from fastasc.backend.training import Training
from fastasc.backend.values import Clips, Floats, Network
from fastasc.benchmark.plain import stacked
from fastasc.benchmark.timing import Work
from fastasc.benchmark.workloads import SAMPLE_RATE, SOURCE_RATE, learning_rate
from peers.data import aligned_layers, frame_targets

torch._dynamo.config.recompile_limit = 64
_compile = partial(torch.compile, dynamic=False)


def precisions(device: str) -> dict[str, bool]:
    """Those worth timing, and whether each is bf16. A CPU without it would emulate it, slowly."""
    has_bf16 = device == "cuda" or torch.ops.mkldnn._is_mkldnn_bf16_supported()
    return {"fp32": False, "bf16": True} if has_bf16 else {"fp32": False}


def training(job: Training, steps: int, device: str, style: str, *, bf16: bool) -> Work:
    """The style is eager, by hand or compiled. If graphed too, one graph holds all the steps."""
    on_device = partial(torch.tensor, device=device)
    inputs, targets = on_device(stacked(job.network, job.frames)), on_device(frame_targets(job))
    parameters = [on_device(p) for each in job.network.layers for p in (each.weights.T, each.bias)]
    parameters = [p.contiguous() for p in parameters]

    def loss_of(parameters: list[Tensor], rows: Tensor) -> Tensor:
        values = inputs[rows]
        with torch.autocast(device, torch.bfloat16, enabled=bf16, cache_enabled=False):
            for layer, rate in enumerate(job.dropout):
                values = functional.dropout(values.relu() if layer else values, rate)
                values = functional.linear(values, *parameters[2 * layer : 2 * layer + 2])
            return functional.cross_entropy(values, targets[rows])

    if "compiled" in style:
        step = _compiled_step(job, parameters, loss_of)
    elif "by hand" in style:
        step = _step_by_hand(job, parameters, inputs.to(_dtype(bf16)), targets)
    else:
        step = _eager_step(job, [p.requires_grad_() for p in parameters], loss_of)
    batches = torch.zeros((steps, job.batch_size), dtype=torch.int64, device=device)

    def take_steps() -> Tensor:
        return [step(rows) for rows in batches.random_(len(inputs))][-1]

    run = _graph(take_steps) if "graphed" in style else take_steps
    return Work(lambda: run().item(), steps * job.batch_size)


def _dtype(bf16: bool) -> torch.dtype:
    return torch.bfloat16 if bf16 else torch.float32


def _optimiser(job: Training, parameters: list[Tensor]) -> torch.optim.SGD:
    return torch.optim.SGD(
        parameters, learning_rate(job), job.momentum, weight_decay=job.weight_decay, fused=True
    )


def _eager_step(job: Training, parameters: list[Tensor], loss_of: Callable) -> Callable:
    optimiser = _optimiser(job, parameters)

    def step(rows: Tensor) -> Tensor:
        optimiser.zero_grad()
        loss = loss_of(parameters, rows)
        loss.backward()
        optimiser.step()
        return loss.detach()

    return step


def _step_by_hand(
    job: Training, parameters: list[Tensor], inputs: Tensor, targets: Tensor
) -> Callable:
    """No autograd, and dropout from random bytes, as PyTorch's own is slow on a CPU."""
    optimiser = _optimiser(job, parameters)
    layers = list(zip(parameters[::2], parameters[1::2], job.dropout, strict=True))
    one_hot = torch.eye(job.network.heads[0], device=inputs.device)

    def dropout(values: Tensor, rate: float) -> Tensor:
        words = values.new_empty(values.numel() // 8 + 1, dtype=torch.int64).random_(-(2**63), None)
        draws = words.view(torch.uint8)[: values.numel()].view_as(values)
        return values.mul_(draws.ge_(round(256 * rate))).mul_(1 / (1 - rate))

    def step(rows: Tensor) -> Tensor:
        values, seen = inputs[rows], []
        for weights, bias, rate in layers:
            seen.append((dropout(values.relu_() if seen else values, rate), weights.to(values)))
            values = functional.linear(*seen[-1], bias.to(values))
        logs = values.float().log_softmax(1)
        deltas = ((logs.exp() - one_hot[targets[rows]]) / len(rows)).to(values)
        for weights, bias, rate in reversed(layers):
            below, rounded = seen.pop()
            weights.grad, bias.grad = (deltas.T @ below).float(), deltas.sum(0).float()
            if seen:
                deltas = torch.ops.aten.threshold_backward(deltas / (1 - rate) @ rounded, below, 0)
        optimiser.step()
        return functional.nll_loss(logs, targets[rows])

    return step


def _compiled_step(job: Training, parameters: list[Tensor], loss_of: Callable) -> Callable:
    velocities, rate = [torch.zeros_like(p) for p in parameters], learning_rate(job)

    @_compile(fullgraph=True)
    def step(rows: Tensor) -> Tensor:
        gradients, loss = torch.func.grad_and_value(loss_of)(parameters, rows)
        for values, velocity, gradient in zip(parameters, velocities, gradients, strict=True):
            velocity.mul_(job.momentum).add_(gradient + job.weight_decay * values)
            values.sub_(rate * velocity)
        return loss

    return step


def _graph(function: Callable[[], Tensor]) -> Callable[[], Tensor]:
    graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        function()  # compiles, and makes the optimiser's state
    with torch.cuda.graph(graph, stream=stream):
        result = function()

    def replay(_owner: object = function) -> Tensor:  # it holds the tensors that the graph reads
        graph.replay()
        return result

    return replay


def products(device: str, *, bf16: bool) -> Work:
    """Counts operations."""
    side = 8192 if device == "cuda" else 2048
    left, right = torch.rand((2, side, side), dtype=_dtype(bf16), device=device)
    return Work(lambda: (left @ right)[0, 0].item(), 2 * side**3)


def inference(
    network: Network, frames: Clips, device: str, style: str, each: Callable = map, *, bf16: bool
) -> Work:
    """For clips of one length. Bias and ReLU are cuBLASLt's epilogue on a GPU."""
    dtype = _dtype(bf16)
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

    if style == "compiled":
        stack, pool = _compile(stack), _compile(pool)

    def score(clips: Tensor) -> Tensor:
        values = stack(clips)
        for weights, bias in hidden:
            values = torch._addmm_activation(bias, values, weights)
        return pool(torch.addmm(head[1], values, head[0]))

    groups = clips.split(len(clips) if device == "cuda" else 1)  # a CPU's cache holds one clip
    return Work(lambda: torch.cat([*each(score, groups)]).cpu().numpy(), frames.total)


def stft_logmel(bank: MelBank, device: str) -> Callable[[Tensor], Tensor]:
    window, filters = (
        torch.tensor(values, device=device) for values in (bank.window, bank.filters)
    )

    def logmel(clips: Tensor) -> Tensor:
        spectrum = torch.stft(
            clips, bank.n_fft, bank.hop, window=window, pad_mode="constant", return_complex=True
        ).mT
        return torch.log((spectrum.real**2 + spectrum.imag**2) @ filters.T + LOG_FLOOR)

    return logmel


def torchaudio_logmel(bank: MelBank) -> Callable[[Tensor], Tensor]:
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
    ).cuda()
    return lambda clips: (mel(clips) + LOG_FLOOR).log().mT


def torchaudio_resampling() -> Callable[[Tensor], Tensor]:
    """With its default filter, which is shorter than ours and lets more alias through."""
    from torchaudio.transforms import Resample

    return Resample(SOURCE_RATE, SAMPLE_RATE).cuda()


def on_batch(
    function: Callable[[Tensor], Tensor], batch: Floats, device: str, seconds: float
) -> Work:
    """Clips of so many seconds in one call. Its run returns the last one's result, where it is."""
    clips = torch.tensor(batch, device=device)

    def run() -> Tensor:
        last = function(clips)[-1]
        if device == "cuda":
            torch.cuda.synchronize()
        return last

    return Work(run, len(clips) * seconds)
