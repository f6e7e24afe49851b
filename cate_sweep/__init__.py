"""Hyperparameter and ablation sweeps of EEG decoders.

Example:
    import cate_sweep

    results = cate_sweep.run("search_spaces/ablation.yaml", demo=True)
    print(cate_sweep.summarize(results).render("markdown"))
"""

from importlib import import_module
from typing import TYPE_CHECKING

# Each name is imported from its module on first use, so that reading results loads neither PyTorch nor Ray.
_MODULES = {
    "run": "api",
    "dry_run": "api",
    "status": "watching.reading",
    "Results": "store",
    "summarize": "report",
    "write_report": "report",
    "export": "inference.exporting",
    "predict": "inference.predicting",
    "InputError": "errors",
    "Incomplete": "errors",
    "Dataset": "data.dataset",
    "Recording": "data.recording",
    "from_mne": "data.formats.mne_objects",
    "Method": "methods.method",
    "NetworkMethod": "methods.network",
    "RawNetworkMethod": "methods.network",
    "Context": "methods.method",
    "Note": "methods.method",
    "Stage": "engine.stage",
    "Model": "engine.model",
    "Shape": "engine.model",
    "Batch": "engine.model",
    "Dropout": "engine.model",
}

if TYPE_CHECKING:  # the same names, for editors and type checkers
    from cate_sweep.api import dry_run as dry_run
    from cate_sweep.api import run as run
    from cate_sweep.data.dataset import Dataset as Dataset
    from cate_sweep.data.formats.mne_objects import from_mne as from_mne
    from cate_sweep.data.recording import Recording as Recording
    from cate_sweep.engine.model import Batch as Batch
    from cate_sweep.engine.model import Dropout as Dropout
    from cate_sweep.engine.model import Model as Model
    from cate_sweep.engine.model import Shape as Shape
    from cate_sweep.engine.stage import Stage as Stage
    from cate_sweep.errors import Incomplete as Incomplete
    from cate_sweep.errors import InputError as InputError
    from cate_sweep.inference.exporting import export as export
    from cate_sweep.inference.predicting import predict as predict
    from cate_sweep.methods.method import Context as Context
    from cate_sweep.methods.method import Method as Method
    from cate_sweep.methods.method import Note as Note
    from cate_sweep.methods.network import NetworkMethod as NetworkMethod
    from cate_sweep.methods.network import RawNetworkMethod as RawNetworkMethod
    from cate_sweep.report import summarize as summarize
    from cate_sweep.report import write_report as write_report
    from cate_sweep.store import Results as Results
    from cate_sweep.watching.reading import status as status
else:
    __all__ = list(_MODULES)

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module 'cate_sweep' has no attribute '{name}'")
        return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)

    def __dir__() -> list[str]:
        return __all__
