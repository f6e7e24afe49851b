"""Scores from papers, which a summary shows beside a study's own."""

from typing import Annotated

from pydantic import Field

from cate_sweep.schema import Schema

Score = Annotated[float, Field(ge=-1, le=1)]


class Published(Schema):
    """One entry under `published:`: a table of scores from a paper, as fractions rather than percentages."""

    source: str
    study: str
    metric: str = "accuracy"
    # A mean or [mean, sd] for each config's label and then each task. A config that the study lacks gets its own row.
    scores: dict[str, dict[str, Score | tuple[Score, Score]]]
