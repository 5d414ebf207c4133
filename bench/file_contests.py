"""fastasc and its peers on generated WAV files, which the system has cached."""

import json
import os
import subprocess
import sys
import sysconfig
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import mkdtemp

import numpy as np
import soundfile
from contests import OURS, Contenders, require_alike_after_resampling
from peers.cores import OWN, SPLIT, WAYS

import fastasc
from fastasc.benchmark.timing import Work
from fastasc.benchmark.workloads import CLIP_SECONDS, SAMPLE_RATE, SOURCE_RATE
from fastasc.frontend.logmel import DEFAULT_FRONT_END

os.environ["FASTASC_CACHE_MB"] = "0"

_FASTASC = Path(sysconfig.get_path("scripts"), "fastasc")


def features(
    scratch: Path, files: int, seconds: int = CLIP_SECONDS, rate: int = SOURCE_RATE, *, cli: bool
) -> Contenders:
    """Each writes the default log-mel to ``.npy``. Only the command pays for starting a process."""
    from peers import front_ends

    folder = Path(mkdtemp(dir=scratch))
    paths = _write_noise(folder, files, seconds, rate)

    def writing(write: Callable[[Path], object]) -> Work:
        def run() -> Path:
            write(output := Path(mkdtemp(dir=scratch)))
            return output / f"{paths[-1].stem}.npy"

        return Work(run, files * seconds)

    def peer(mel: front_ends.Mel, output: Path) -> None:
        def one(path: Path) -> None:
            np.save(output / path.stem, mel.of(front_ends.resample(*front_ends.read(path))))

        list(WAYS[SPLIT if files > 1 else OWN](one, paths))

    contenders, banks = {OURS: writing(partial(fastasc.features, folder, device="cpu"))}, {}
    if cli:
        command = partial(_run, _FASTASC, "features", folder, "--device", "cpu", "-o")
        contenders[f"{OURS}, command"] = writing(command)
    mels = front_ends.mels(DEFAULT_FRONT_END)
    del mels["librosa"]  # the slowest by far
    for library, mel in mels.items():
        name = f"soundfile, soxr and {library}"
        contenders[name], banks[name] = writing(partial(peer, mel)), mel.bank
    samples = fastasc.resample(*front_ends.read(paths[-1]), SAMPLE_RATE)
    for name, work in contenders.items():
        bank = banks.get(name, DEFAULT_FRONT_END.bank)
        require_alike_after_resampling(name, np.load(work.run()), samples, bank)
    return contenders


def start_up(scratch: Path) -> Contenders:
    """Counts runs a minute. The default recipe labels one clip."""
    data, model = scratch / "data", scratch / "model.npz"
    for seed, label in enumerate(("one", "other")):
        *_, clip = _write_noise(data / label, 4, CLIP_SECONDS, SOURCE_RATE, seed)
    (expected,) = fastasc.predict(fastasc.train(data, model, epochs=1, device="cpu"), clip)
    command = partial(_run, _FASTASC, "predict", model, clip, "--json")
    if json.loads(command())["label"] != expected.label:
        raise SystemExit("The command and the function give different labels.")
    numpy = partial(_run, sys.executable, "-c", "import numpy")
    return {OURS: Work(command, 60), '`python -c "import numpy"`': Work(numpy, 60)}


def _write_noise(folder: Path, files: int, seconds: int, rate: int, seed: int = 0) -> list[Path]:
    """In DCASE's format: 24-bit stereo."""
    folder.mkdir(parents=True, exist_ok=True)
    rng, paths = np.random.default_rng(seed), [folder / f"{seed}{n:05}.wav" for n in range(files)]
    for path in paths:
        soundfile.write(path, rng.random((seconds * rate, 2), np.float32) - 0.5, rate, "PCM_24")
    return paths


def _run(*command: str | Path) -> bytes:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout
