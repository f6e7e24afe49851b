"""Hyperparameter and ablation sweeps of EEG decoders."""

from importlib import import_module
from typing import Any

# Imported on first use, so that reading results costs neither PyTorch nor Ray.
_HOMES = {
    "run": "api",
    "dry_run": "api",
    "Results": "store",
    "summarize": "report",
    "write_report": "report",
    "export": "inference.exporting",
    "predict": "inference.predicting",
    "InputError": "errors",
    "Incomplete": "errors",
    "Method": "methods.method",
    "Context": "methods.method",
    "Stage": "engine.model",
    "Model": "engine.model",
    "Shape": "engine.model",
    "Batch": "engine.model",
    "Dropout": "engine.model",
}

__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'cate_sweep' has no attribute '{name}'")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
