"""How a search space describes a user's own data."""

from pathlib import Path
from typing import Literal, Self

from pydantic import Field, model_validator

from cate_sweep.schema import Schema


class Dataset(Schema):
    """One entry under `datasets:`. Paths are absolute once the search space is loaded."""

    recordings: Path | None = None  # a table with columns file, subject, and optionally session and label
    features: Path | None = None  # a table with one row per window
    clips: Literal["rows", "runs"] | None = None  # of a feature table without a 'clip' column
    window: float | None = Field(None, gt=0, le=600)  # seconds; by default 1, or the whole clip with `events`
    events: tuple[str, ...] | None = Field(None, min_length=1)  # annotations that start a clip and name its class
    clip: tuple[float, float] | None = None  # seconds from the event

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if (self.recordings is None) == (self.features is None):
            raise ValueError("give either 'recordings' or 'features'")
        if self.features and (self.window or self.events or self.clip):
            raise ValueError("'window', 'events' and 'clip' apply to recordings, not to a feature table")
        if (self.events is None) != (self.clip is None):
            raise ValueError("'events' and 'clip' go together, as in events: [left, right], clip: [0, 4]")
        if self.clip and self.clip[0] >= self.clip[1]:
            raise ValueError("'clip' is [start, end] in seconds from the event, and must end after it starts")
        if self.clip and self.window and self.window > self.clip[1] - self.clip[0] + 1e-9:
            raise ValueError("'window' must not be longer than 'clip'")
        return self
