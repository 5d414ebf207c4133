"""A whole model in ONNX, from the waveform to the clip's probabilities."""

import json
from importlib.metadata import version

import numpy as np
import onnx
from onnx import helper

from fastasc.backend.values import Network
from fastasc.errors import InputError
from fastasc.frontend.backbone import Backbone
from fastasc.frontend.paired import Paired
from fastasc.learning.head import Detector, Softmax, tempered
from fastasc.learning.model import Model
from fastasc.learning.novelty import OpenSetPredictor
from fastasc.learning.predictor import Predictor
from fastasc.learning.relabel import RelabellingPredictor, hops_of
from fastasc.onnx.backbone import embeddings, inner_model
from fastasc.onnx.graph import OPSET, Graph, Tensor, concatenate, in_blocks
from fastasc.onnx.logmel import logmel
from fastasc.onnx.rows import rows_of

IR_VERSION = 8
_VALUES_PER_BLOCK = 2**17


def to_onnx(model: Model, producer: str) -> onnx.ModelProto:
    front_end, source = model.front_end, model.recipe.source
    backbone = source.backbone if isinstance(source, Paired) else source
    inner = inner_model(backbone) if isinstance(backbone, Backbone) else None
    opsets = {entry.domain: entry.version for entry in inner.opset_import} if inner else {"": OPSET}
    graph = Graph(opsets[""])
    waveform = Tensor(graph, "waveform", np.dtype(np.float32))
    probabilities, novelty = _answers(waveform, model)
    rows = ["rows"] * isinstance(model.head, Detector)
    outputs = [probabilities.named("probabilities").declared(*rows, len(model.labels))]
    outputs += [novelty.named("novelty").declared(1)] if novelty else []
    ends = [waveform.declared("samples")], outputs
    exported = helper.make_model(
        helper.make_graph(graph.nodes, producer, *ends, graph.constants),
        ir_version=max(IR_VERSION, inner.ir_version if inner else 0),
        opset_imports=[helper.make_opsetid(*entry) for entry in opsets.items()],
        producer_name=producer,
        producer_version=version("fastasc"),
    )
    metadata = {"sample_rate": str(front_end.sample_rate), "labels": json.dumps(model.labels)}
    if not isinstance(model.head, Softmax):
        metadata |= {name: json.dumps(value) for name, value in model.head.header.items()}
        metadata["task"] = model.task
    if rows:
        metadata["row_seconds"] = str(front_end.rows.stride / front_end.frame_rate)
    helper.set_model_props(exported, metadata)
    return exported


def _answers(waveform: Tensor, model: Model) -> tuple[Tensor, Tensor | None]:
    """The probabilities, and the novelty if the model can tell.

    A graph cannot raise an error, so silence gives zeros, and a bad sample gives NaN.
    """
    network = _exportable(model)
    source = model.front_end
    frames = (
        embeddings(waveform, source)
        if isinstance(source, Backbone)
        else logmel(waveform, source.bank)
    )
    if isinstance(model.head, Detector):  # silence stays, so that the rows keep their times
        detected = _by_row(rows_of(source.rows, frames), network, model.predictor)
        return _relabelled(detected, waveform, model), None
    sounding: Tensor = model.front_end.gate.is_sound(frames)
    heard = sounding.astype(np.float32).max(axis=0)
    # Silence keeps its frames, so that no array is empty.
    rows = rows_of(model.front_end.rows, frames.op("Compress", sounding | (heard < 1), axis=0))
    zero_or_nan = frames.reshape(-1).sum(axis=0) * 0

    def answer(values: Tensor) -> Tensor:
        return values.astype(np.float32) * heard + zero_or_nan

    # Xu's Eq. 3, in float64 because an hour has many rows to add up.
    means = _by_row(rows, network, model.predictor).astype(np.float64).mean(axis=0)
    probabilities = means[: len(model.labels)]
    if isinstance(model.head, Softmax):
        probabilities = tempered(probabilities, model.head.inverse_temperature)
    if novelty := model.predictor.novelty(means):
        probabilities = model.predictor.with_doubt(probabilities, novelty)
    return answer(probabilities), novelty and answer(novelty)


def _relabelled(detected: Tensor, waveform: Tensor, model: Model) -> Tensor:
    source, predictor = model.recipe.source, model.predictor
    if not (isinstance(source, Paired) and isinstance(predictor, RelabellingPredictor)):
        return detected
    classifier = predictor.of_embeddings
    weights = _by_row(embeddings(waveform, source.backbone), classifier.network, classifier)
    by_row = weights.take(hops_of(source, detected.length.arange()))
    relabelled: Tensor = predictor.relabelled(detected, by_row)
    return relabelled


def _exportable(model: Model) -> Network:
    if model.mixtures or not model.network:
        raise InputError(
            "A GMM decides this model's labels, and only a network can be exported. "
            "Train with a recipe that has no GMM stage."
        )
    if not model.reads_audio:
        raise InputError(
            "The model was trained on .npy frames, and does not know how they were made from "
            "audio, so it has no front end to export. Train it on the audio."
        )
    return model.network


def _by_row(rows: Tensor, network: Network, predictor: Predictor) -> Tensor:
    """Each row's scores."""
    count = rows.length

    def logits(network: Network, row: Tensor) -> Tensor:
        around = np.arange(network.context) - network.context // 2
        window = rows.take((row + around).within(count))
        x = ((window - network.mean) * network.scale).reshape(0, -1)
        *hidden, head = network.layers
        for layer in hidden:
            x = x.op("Gemm", layer.weights, layer.bias).op("Relu")
        return x.op("Gemm", head.weights, head.bias)

    def scores(row: Tensor) -> Tensor:
        if not isinstance(predictor, OpenSetPredictor):
            return logits(network, row).op(network.link.capitalize())
        evidence = predictor.evidence([logits(each.network, row) for each in predictor.projectors])
        probabilities = evidence.logits(predictor.detail).op("Softmax")
        return concatenate([probabilities, evidence.log_novelty.reshape(-1, 1)], axis=1)

    most = _VALUES_PER_BLOCK // max(layer.inputs for layer in network.layers) + 1
    return in_blocks(scores, count.arange(), most, predictor.columns)
