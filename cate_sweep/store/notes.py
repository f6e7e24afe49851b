"""What methods have to say about their trials. It is stored with the rows, so a report needs no method's code."""

import json
from collections.abc import Iterable

import pandas as pd

COLUMN = "method_notes"  # of `trials.parquet`: JSON, or null for a trial without notes
COLUMNS_READ = [COLUMN, "noise_cap_bound", "variant"]


def encode(notes: Iterable[tuple[str, str | None]]) -> str | None:
    """Returns the column's value for one trial's notes, each of which is a text and a parameter or None."""
    values = [{"text": text, "parameter": parameter} for text, parameter in notes]
    return json.dumps(values) if values else None


def decode(trials: pd.DataFrame) -> pd.DataFrame:
    """Returns one row for each note on these trials, with the columns `trial_id`, `text` and `parameter`."""
    trials = trials.reindex(columns=["trial_id", *COLUMNS_READ])
    stored = trials[COLUMN].astype(object).where(trials[COLUMN].notna(), _notes_of_first_release(trials)).dropna()
    notes = {text: [(note["text"], note["parameter"]) for note in json.loads(text)] for text in stored.unique()}
    ids = trials["trial_id"][stored.index]
    rows = [(trial_id, *note) for trial_id, text in zip(ids, stored, strict=True) for note in notes[text]]
    return pd.DataFrame(rows, columns=["trial_id", "text", "parameter"])


def _notes_of_first_release(trials: pd.DataFrame) -> pd.Series:
    """Returns the notes column for rows of version 0.1.0, which stored none, derived from CATE's other columns."""
    idle = trials["noise_cap_bound"].eq(0) & trials["variant"].ne("no_nerm")
    return idle.map({True: encode([("the cap never bound", "noise_cap")]), False: None})
