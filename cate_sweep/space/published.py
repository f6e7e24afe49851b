"""Figures to show beside a study's own."""

from typing import Annotated

from pydantic import Field

from cate_sweep.schema import Schema

Score = Annotated[float, Field(ge=-1, le=1)]


class Published(Schema):
    """Figures from a paper, from 0 to 1."""

    source: str
    study: str
    metric: str = "accuracy"
    # config -> task -> mean or [mean, sd]. A config that the study lacks is a published-only row.
    scores: dict[str, dict[str, Score | tuple[Score, Score]]]
