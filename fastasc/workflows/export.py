"""Writes a model in a form that runs without fastasc."""

from pathlib import Path

from fastasc.data.files import PathLike, as_path
from fastasc.data.outputs import replacing, require_replaceable
from fastasc.extras import require_extra
from fastasc.learning.model import Model
from fastasc.learning.model_file import as_model

_PRODUCER = "fastasc"


def export(model: PathLike | Model, output: PathLike) -> Path:
    """Write a network and its front end as ONNX: a waveform goes in, and probabilities come out.

    Only an earlier export is replaced, and only by a whole one.
    """
    output = as_path(output, "a model and then the path to export it to")
    model = as_model(model)
    require_replaceable(output, "an export of fastasc's", _is_export)
    require_extra("onnx", "onnx", "Exports")
    from fastasc.onnx.model import to_onnx

    content = to_onnx(model, _PRODUCER).SerializeToString()
    with replacing(output, durable=True) as file:
        file.write(content)
    return output


def _is_export(path: Path) -> bool:
    """An ONNX file begins with two bytes of version, then its producer's tag, length and name."""
    producer = b"\x12%c%b" % (len(_PRODUCER), _PRODUCER.encode())
    with path.open("rb") as file:
        return file.read(2 + len(producer))[2:] == producer
