"""The backbones that have names, and their download from the Hugging Face hub."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

from fastasc.errors import InputError
from fastasc.extras import require_extra


@dataclass(frozen=True)
class Preset:
    """A Whisper encoder on the hub. ``docs/backbones.md`` has each one's scores."""

    repository: str
    filename: str
    revision: str
    sha256: str
    licence: str
    layers: int
    """How many of the first layers are pooled. Later ones know words better than sounds."""
    sample_rate: int = 16000

    def file(self) -> Path:
        """Its ONNX file in the hub's cache. The network is used only if it is not there yet."""
        return _download(self)


PRESETS = {
    "whisper-tiny": Preset(
        repository="Xenova/whisper-tiny",
        filename="onnx/encoder_model.onnx",
        revision="5332fcc35e32a33b86612b9a57a89be7906102b1",
        sha256="39e81b6c86a5b2b4beda1bb3145486a769d594801f780a66cad1ae72c7ad2c5e",
        licence="Apache-2.0",
        layers=3,
    ),
}


@cache
def _download(preset: Preset) -> Path:
    require_extra("backbone", "huggingface_hub", "Named backbones")
    from huggingface_hub import hf_hub_download

    try:  # the client asks no server about a commit that it has
        return Path(hf_hub_download(preset.repository, preset.filename, revision=preset.revision))
    except OSError as error:
        raise InputError(
            f"{preset.repository} cannot be downloaded from the Hugging Face hub: "
            f"{str(error).strip().splitlines()[0]}\n"
            "The network is needed once. Without one, copy the hub's cache from another machine."
        ) from error
