"""Writes a model in a form that runs without fastasc."""

from pathlib import Path

from fastasc.data.files import PathLike, as_path
from fastasc.data.outputs import replacing, require_free
from fastasc.extras import require_extra
from fastasc.learning.model import Model
from fastasc.learning.model_file import as_model


def export(model: PathLike | Model, output: PathLike, *, force: bool = False) -> Path:
    """Write a network and its front end to ``output`` as ONNX, and return that path.

    A mono waveform at the model's sample rate goes into the graph, and the clip's probabilities
    come out. An existing file is replaced only with ``force``.
    """
    output = as_path(output, "a model and then the path to export it to")
    loaded = as_model(model)
    require_free(output, force=force, inputs=[model, *loaded.recipe.backbone_files])
    require_extra("onnx", "onnx", "Exports")
    from fastasc.onnx.model import to_onnx

    content = to_onnx(loaded, "fastasc").SerializeToString()
    with replacing(output, durable=True) as file:
        file.write(content)
    return output
