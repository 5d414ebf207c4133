"""Acoustic scene classifiers on hand-written CuPy and Cython kernels."""

from fastasc.benchmark.kernels import bench
from fastasc.data.dataset import Dataset
from fastasc.data.layouts import open_dataset
from fastasc.data.taxonomy import LEAF, PARENT, Taxonomy
from fastasc.errors import DeviceError, InputError
from fastasc.frontend.logmel import LogMel
from fastasc.frontend.waveforms import logmel, resample
from fastasc.learning.metrics import Report
from fastasc.learning.model import Model
from fastasc.learning.model_file import load, save
from fastasc.learning.recipe import Gmm, Recipe, Stage
from fastasc.learning.recipe_file import as_toml
from fastasc.workflows.corpus import corpus
from fastasc.workflows.crossval import CrossValidation, crossval
from fastasc.workflows.demo import demo
from fastasc.workflows.evaluate import evaluate
from fastasc.workflows.export import export
from fastasc.workflows.features import features
from fastasc.workflows.info import info
from fastasc.workflows.predict import Prediction, predict
from fastasc.workflows.timeline import Stretch, timeline
from fastasc.workflows.train import train

eval = evaluate
"""The command's name. It is not in ``__all__``, where it would hide the built-in."""

__all__ = [
    "LEAF",
    "PARENT",
    "CrossValidation",
    "Dataset",
    "DeviceError",
    "Gmm",
    "InputError",
    "LogMel",
    "Model",
    "Prediction",
    "Recipe",
    "Report",
    "Stage",
    "Stretch",
    "Taxonomy",
    "as_toml",
    "bench",
    "corpus",
    "crossval",
    "demo",
    "evaluate",
    "export",
    "features",
    "info",
    "load",
    "logmel",
    "open_dataset",
    "predict",
    "resample",
    "save",
    "timeline",
    "train",
]
