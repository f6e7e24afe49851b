"""CATE (Sensors 2025, 25(18), 5718)."""

from collections.abc import Mapping
from typing import Literal

import pywt
from pydantic import field_validator

from cate_sweep.engine.stage import Stage
from cate_sweep.errors import suggest
from cate_sweep.methods.cate.networks import Classifier, Pretraining
from cate_sweep.methods.method import Context, Note, Positive, Share, Weight
from cate_sweep.methods.shared.transfer import Transfer

_BRANCHES = {"no_nerm": ("wtrm",), "no_wtrm": ("nerm",)}


class Cate(Transfer):
    """Dual-view pre-training on a source corpus, then fine-tuning of two fused encoders."""

    variant: Literal["full", "no_nerm", "no_wtrm", "no_pretrain"] = "full"

    noise_cap: Weight = 0.05
    noise_gain: Weight = 0.1
    wavelet: str = "haar"
    mask_prob: Share = 0.05
    detail_rule: Literal["keep", "literal"] = "keep"
    align_weight: Weight = 1.0
    style_weight: Weight = 1.0
    gram: Literal["mean", "sum"] = "mean"

    fusion_ratio: Share = 0.5
    clip_norm: Positive = 1.0
    schedule: Literal["constant", "cosine", "plateau"] = "plateau"

    @field_validator("wavelet")
    @classmethod
    def _known_wavelet(cls, name: str) -> str:
        if name not in (known := pywt.wavelist(kind="discrete")):
            raise ValueError(f"'{name}' is no discrete wavelet. {suggest(name, known)}")
        return name

    def stages(self, context: Context) -> list[Stage]:
        return [self._finetuning()] if self.variant == "no_pretrain" else [self._pretraining(), self._finetuning()]

    def notes(self, metrics: Mapping[str, float]) -> list[Note]:
        """Returns a note that `noise_cap` had no effect, if the noise stayed below it throughout pre-training."""
        if self.variant != "no_nerm" and metrics.get("noise_cap_bound") == 0:
            return [Note("the cap never bound", parameter="noise_cap")]
        return []

    def _pretraining(self) -> Stage:
        """Returns the stage that pre-trains the extractor on the source, with the views that the variant uses."""
        nerm, wtrm = self.variant != "no_nerm", self.variant != "no_wtrm"
        return Stage(
            "pretrain",
            Pretraining,
            self.pretrain_epochs,
            self.pretrain_batch_size,
            settings={"d_model": self.d_model, "wavelet": self.wavelet},
            data="source",
            lr=self.pretrain_lr,
            weight_decay=self.weight_decay,
            knobs={  # a view that is off ignores its parameters, so that sweeping them retrains nothing
                "noise_cap": self.noise_cap * nerm,
                "noise_gain": self.noise_gain * nerm,
                "wtrm": wtrm,
                "mask_prob": self.mask_prob * wtrm,
                "keep_unmasked": wtrm and self.detail_rule == "keep",
                "align_weight": self.align_weight,
                "style_weight": self.style_weight,
                "gram_sum": self.gram == "sum",
            },
        )

    def _finetuning(self) -> Stage:
        """Returns the stage that trains the classifier on the target, with the encoders that the variant uses."""
        branches = _BRANCHES.get(self.variant, ("nerm", "wtrm"))
        return self.stage(
            Classifier,
            "finetune",
            settings={"d_model": self.d_model, "d_hidden": self.d_hidden, "branches": branches},
            clip_norm=self.clip_norm,
            knobs={"dropout": self.dropout} | ({"fusion_ratio": self.fusion_ratio} if len(branches) > 1 else {}),
        )
