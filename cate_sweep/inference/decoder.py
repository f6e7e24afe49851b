"""A trained model with all that it needs to read new data, in a safetensors file: numbers and JSON, never code."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
import torch
from pydantic import BaseModel, ValidationError
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from cate_sweep.engine.model import Model, Shape
from cate_sweep.engine.pack import Arrays
from cate_sweep.errors import InputError
from cate_sweep.files import atomic
from cate_sweep.methods import BUILT_IN, find_method
from cate_sweep.methods.method import Context
from cate_sweep.preprocessing.samples import Scaler, Scaling

_CARD_KEY = "cate_sweep"
_CHUNK_VALUES = 2**20


class Card(BaseModel):
    format_version: Literal[1] = 1
    trial_id: str
    simulated: bool
    method: str
    method_class: str
    revision: str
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
    events: tuple[str, ...] | None
    clip: tuple[float, float] | None
    scaling: Scaling


@dataclass(frozen=True)
class Decoder:
    card: Card
    weights: Arrays
    scaler: Scaler | None  # None where each recording is scaled on its own

    def write(self, path: Path) -> None:
        arrays = {f"model/{name}": weight for name, weight in self.weights.items()}
        arrays |= {f"scaler/{name}": array for name, array in self.scaler._asdict().items()} if self.scaler else {}
        with atomic(path) as draft:
            save_file(
                {name: array.copy() for name, array in arrays.items()}, draft, {_CARD_KEY: self.card.model_dump_json()}
            )

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            with safe_open(path, "numpy") as file:
                card = Card.model_validate_json((file.metadata() or {})[_CARD_KEY])
                arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        except (OSError, SafetensorError, KeyError, ValidationError):
            raise InputError(f"{path} is no model that this cate-sweep can read. Make one with 'export'.") from None
        weights = {name.removeprefix("model/"): array for name, array in arrays.items() if name.startswith("model/")}
        scaler = Scaler(arrays["scaler/shift"], arrays["scaler/scale"]) if "scaler/shift" in arrays else None
        return cls(card, weights, scaler)

    def model(self, method_name: str | None = None) -> Model:
        """A user's method is run only if the caller names its file."""
        card = self.card
        if method_name is None and card.method not in BUILT_IN:
            raise InputError(f"This model is of your own method. Name its file with --method path/to/{card.method}")
        method = find_method(method_name or card.method)
        if (method.revision, method.__name__) != (card.revision, card.method_class):
            raise InputError(f"This model was trained by another version of {card.method}. Use that, or export again.")
        model = method.parse(card.params, card.method).stages(card.context)[-1].build(card.shape, seed=0).float()
        model.load_state_dict({name: torch.tensor(weight) for name, weight in self.weights.items()}, strict=False)
        return model.eval()

    def probabilities(self, model: Model, samples: np.ndarray) -> np.ndarray:
        with torch.no_grad():
            chunks = torch.from_numpy(samples).split(max(1, _CHUNK_VALUES // samples[0].size))
            return torch.cat([model(chunk) for chunk in chunks]).softmax(-1).numpy()
