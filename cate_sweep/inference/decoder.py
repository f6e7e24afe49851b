"""An exported model: a safetensors file with weights, scaling and JSON. It holds no code."""

import hashlib
import math
import shlex
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
import torch
from pydantic import BaseModel, ValidationError
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from cate_sweep.data.corpus import Origin
from cate_sweep.data.formats.options import FileOptions
from cate_sweep.engine.model import Model, Shape
from cate_sweep.engine.pack import Arrays
from cate_sweep.errors import InputError
from cate_sweep.estimators import Estimator
from cate_sweep.files import atomic
from cate_sweep.methods import BUILT_IN, find_method
from cate_sweep.methods.method import Context, Method
from cate_sweep.methods.registry import user_code_hash, user_files
from cate_sweep.preprocessing.samples import Samples, Scaler, Scaling
from cate_sweep.source_code import names_file

_CARD_KEY = "cate_sweep"
_CHUNK_VALUES = 2**20
_TOLERANCE = 1e-3  # An output may differ by this share of the largest reference output, or of 1 if that is larger.
_USE_THE_COPY = "Name the file as it was then, of which the sweep keeps a copy under code/, or export again."


class Card(BaseModel):
    """The JSON in an exported model: how to rebuild the network, and how its training data was read."""

    format_version: Literal[1, 2] = 2
    trial_id: str
    simulated: bool
    method: str
    method_class: str
    revision: str
    code_hash: str | None = None  # A hash of the code of a user's method.
    params: dict[str, Any]
    context: Context
    shape: Shape
    classes: tuple[str, ...]
    channels: tuple[str, ...]
    bands: tuple[str, ...]
    rate: float | None
    window_seconds: float | None
    clip_windows: int | None
    kept_windows: int | None
    scaling: Scaling
    keeps_means: bool = True  # Whether raw windows keep their means, as they always did in format 1.
    origin: Origin | None = None  # the preprocessing; None in format 1, and where the dataset held only features
    file_options: FileOptions = FileOptions()  # The options with which the training files were read.
    events: tuple[str, ...] | None = None  # Format 1 has this and `clip` in place of `origin`.
    clip: tuple[float, float] | None = None


@dataclass(frozen=True)
class Decoder:
    """The contents of an exported model's file."""

    card: Card
    weights: Arrays
    scaler: Scaler | None  # None where each recording is scaled on its own
    reference: np.ndarray | None = None  # the model's outputs on a fixed input; None in files of version 0.1.0

    def write(self, path: Path) -> None:
        """Writes the safetensors file."""
        arrays = {f"model/{name}": weight for name, weight in self.weights.items()}
        if self.scaler:
            arrays |= {f"scaler/{name}": array for name, array in self.scaler._asdict().items()}
        if self.reference is not None:
            arrays["reference"] = self.reference
        with atomic(path) as draft:
            save_file(
                {name: array.copy() for name, array in arrays.items()}, draft, {_CARD_KEY: self.card.model_dump_json()}
            )

    @classmethod
    def read(cls, path: Path) -> Self:
        """Reads a safetensors file that `export` wrote, and raises `InputError` for any other."""
        try:
            with safe_open(path, "numpy") as file:
                card = Card.model_validate_json((file.metadata() or {})[_CARD_KEY])
                arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        except FileNotFoundError:
            raise InputError(f"{path} does not exist. Check the path, or make the model with 'export'.") from None
        except OSError, SafetensorError, KeyError, ValidationError:
            raise InputError(f"{path} is no model that this cate-sweep can read. Make one with 'export'.") from None
        weights = {name.removeprefix("model/"): array for name, array in arrays.items() if name.startswith("model/")}
        scaler = Scaler(arrays["scaler/shift"], arrays["scaler/scale"]) if "scaler/shift" in arrays else None
        return cls(card, weights, scaler, arrays.get("reference"))

    def model(self, method_name: str | None = None) -> Model:
        """Returns the trained model, ready to predict. A user's method is run only if the caller names its file.

        Raises `InputError` if that name is missing, or if the method has changed since the model was trained.
        """
        card = self.card
        if method_name is None and card.method not in BUILT_IN:
            where = "path/to/" if names_file(card.method) else ""
            raise InputError(
                "This model's method is not built in, and its code is run only if you name it. "
                f"If you trust that code, add --method {shlex.quote(where + card.method)}"
            )
        method = find_method(method_name or card.method)
        model = self.build(method.parse(card.params, card.method)) if _is_same_method(card, method) else None
        if not (model and self._matches_reference(model)):
            hint = "Run its sweep and export again." if card.method in BUILT_IN else _USE_THE_COPY
            raise InputError(f"This model was trained by another version of {card.method}. {hint}")
        return model

    def build(self, method: Method) -> Model | None:
        """Returns the method's last model with these weights, or None if they do not fit it."""
        model = method.stages(self.card.context)[-1].build(self.card.shape, seed=0).float()
        if isinstance(model, Estimator):
            model.restore(self.weights)
            return model
        shapes = {name: tuple(weight.shape) for name, weight in model.state_dict().items()}
        if any(shapes.get(name) != weight.shape for name, weight in self.weights.items()):
            return None
        model.load_state_dict({name: torch.tensor(weight) for name, weight in self.weights.items()}, strict=False)
        return model.eval()

    def probabilities(self, model: Model, samples: Samples) -> np.ndarray:
        """Returns the model's probability of each class, for samples that are already scaled."""
        with torch.no_grad():
            step = max(1, _CHUNK_VALUES // math.prod(samples.shape[1:]))
            chunks = (torch.from_numpy(samples[first : first + step]) for first in range(0, len(samples), step))
            return torch.cat([model(chunk) for chunk in chunks]).softmax(-1).numpy()

    def with_reference(self, model: Model) -> Self:
        """Returns the decoder with the model's outputs on a fixed input, by which later code can be checked."""
        return replace(self, reference=self._reference_logits(model))

    def _matches_reference(self, model: Model) -> bool:
        """Returns whether the model reproduces the stored outputs on the fixed input. It is True if none are stored."""
        if self.reference is None:
            return True
        tolerance = _TOLERANCE * max(1, np.nan_to_num(np.abs(self.reference)).max())
        return np.allclose(self._reference_logits(model), self.reference, rtol=0, atol=tolerance, equal_nan=True)

    def _reference_logits(self, model: Model) -> np.ndarray:
        """Returns the model's outputs on four fixed, noise-like samples."""
        shape = 4, *self.card.shape.sample
        samples = np.sin(np.arange(math.prod(shape), dtype=float) ** 1.5).reshape(shape)  # noise without a generator
        with torch.no_grad():
            return model(torch.from_numpy(samples).float()).numpy()


def _is_same_method(card: Card, method: type[Method]) -> bool:
    """Whether a method may build a card's model. A built-in's code may change, but a user's must do the same."""
    files = user_files(method)
    if card.method in BUILT_IN:
        return method is find_method(card.method) and method.revision == card.revision
    if method.__name__ != card.method_class:
        return False
    if not files or (card.code_hash is None and "+" not in card.revision):
        return method.revision == card.revision  # the code of a package or a notebook is checked by its outputs alone
    if card.code_hash is None:  # version 0.1.0 knew a user's method by the bytes of its file
        return card.revision.endswith("+" + hashlib.sha256(files.texts[files.path.name]).hexdigest()[:16])
    return (method.revision, user_code_hash(method, follow_built_ins=False)) == (card.revision, card.code_hash)
