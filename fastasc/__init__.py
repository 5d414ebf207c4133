"""Acoustic scene classifiers on hand-written CuPy and Cython kernels.

A name is imported when it is first used, so that a program pays only for the verbs that it calls.
"""

from importlib import import_module

_NAMES_BY_MODULE = {
    "benchmark.kernels": ("bench",),
    "data.dataset": ("Dataset",),
    "data.events": ("Event",),
    "data.layouts": ("open_dataset",),
    "data.taxonomy": ("LEAF", "PARENT", "Taxonomy"),
    "errors": ("DeviceError", "InputError"),
    "frontend.backbone": ("Backbone",),
    "frontend.logmel": ("LogMel",),
    "frontend.waveforms": ("logmel", "mfcc", "resample"),
    "learning.event_metrics": ("EventReport",),
    "learning.metrics": ("CrossValidation", "Report"),
    "learning.model": ("Model", "Stream"),
    "learning.model_file": ("load", "save"),
    "learning.recipe": ("Gmm", "Recipe", "Stage"),
    "learning.recipe_file": ("as_toml",),
    "learning.tag_metrics": ("TagReport",),
    "workflows.answer": ("Prediction", "Stretch"),
    "workflows.compare": ("Comparison", "compare"),
    "workflows.corpus": ("corpus",),
    "workflows.crossval": ("crossval",),
    "workflows.demo": ("demo",),
    "workflows.detect": ("EventStream", "detect"),
    "workflows.evaluate": ("evaluate",),
    "workflows.export": ("export",),
    "workflows.features": ("features",),
    "workflows.info": ("info",),
    "workflows.predict": ("predict",),
    "workflows.timeline": ("timeline",),
    "workflows.train": ("train",),
}
_MODULES = {name: module for module, names in _NAMES_BY_MODULE.items() for name in names}

__all__ = [*_MODULES]  # without eval, the command's name for evaluate: it would hide the built-in


def __getattr__(name: str) -> object:
    if name == "ops":
        return import_module(f"{__name__}.ops")
    known_as = "evaluate" if name == "eval" else name
    if known_as not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"{__name__}.{_MODULES[known_as]}"), known_as)
    return globals()[name]


def __dir__() -> list[str]:
    return [*__all__, "eval"]
