"""The files of a sweep's folder, and their columns."""

import zlib
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Literal

import pyarrow as pa
import pyarrow.parquet as pq

from cate_sweep.errors import InputError

VERSION = 2  # a reader of format 1 would take folds, shuffled labels and named sessions for something else
VERSION_KEY = b"cate_sweep.format_version"
_COLUMNS_KEY = b"cate_sweep.columns_crc32"  # Parquet has checksums for values, but none for names and types

SPACE_FILE = "sweep.yaml"
REPORT_FILES = "report.html", "report-figures"
TENSORBOARD_FOLDER = "tensorboard"

Kind = Literal["trials", "epochs", "predictions", "embeddings"]

METRICS = ("accuracy", "balanced_accuracy", "precision", "f1", "auroc", "auprc", "kappa", "average_precision")

_TEXT, _INT, _FLOAT = pa.string(), pa.int64(), pa.float64()

# Trials have these columns too, except those that version 0.1.0 stored.
ADDED_COLUMNS = pa.schema(
    {
        "fold": _INT,  # from 1; null under a protocol without folds
        "n_channels": _INT,
        "average_precision": _FLOAT,
        "validation_metric": _TEXT,  # The metric that `select_by` stood for.
        "validation_score": _FLOAT,  # The validation score, in `validation_metric`.
    }
)

# Trials also have a column per parameter. Trials and epochs have one for each metric that a model's loss returns.
SCHEMAS: dict[Kind, pa.Schema] = {
    "trials": pa.schema(
        {
            "trial_id": _TEXT,
            "task": _TEXT,
            "source": _TEXT,
            "target": _TEXT,
            "subject": _TEXT,
            "session": _INT,  # null where the trial spans sessions; text in all files where any session is named
            "seed": _INT,
            "method": _TEXT,
            "protocol": _TEXT,
            "status": _TEXT,  # ok or diverged
            "studies": pa.list_(_TEXT),
            "simulated": pa.bool_(),
            "target_access": _TEXT,
            "classes": pa.list_(_TEXT),
            "cut_in_recording": pa.bool_(),  # Whether a split cut through a recording or a stretch of one class.
            "n_train": _INT,
            "n_validation": _INT,
            "n_test": _INT,
            "majority_share": _FLOAT,  # the share of the test set that its largest class holds
            **{metric: _FLOAT for metric in METRICS if metric not in ADDED_COLUMNS.names},
            "accuracy_best_test_epoch": _FLOAT,
            "validation_accuracy": _FLOAT,
            "reported_epoch": _INT,
            "epoch_selection": _TEXT,  # last or validation
            "compute_dtype": _TEXT,
            "device": _TEXT,
            "compiled": pa.bool_(),
            "stack_size": _INT,
            "data_fingerprint": _TEXT,
            "method_revision": _TEXT,
            "versions": _TEXT,  # JSON: library -> version
        }
    ),
    "epochs": pa.schema(
        {
            "trial_id": _TEXT,
            "stage": _TEXT,
            "epoch": _INT,  # from 1
            "loss": _FLOAT,
            "lr": _FLOAT,
            "train_accuracy": _FLOAT,
            "validation_accuracy": _FLOAT,
        }
    ),
    "predictions": pa.schema(
        {
            "trial_id": _TEXT,
            "session": _INT,
            "clip": _INT,
            "window": _INT,
            "label": _TEXT,
            "predicted": _TEXT,
            "probabilities": pa.list_(pa.float32()),
        }
    ),
    # The features that the classifier's head received for a few test samples. Only some trials store them.
    "embeddings": pa.schema({"trial_id": _TEXT, "label": _TEXT, "embedding": pa.list_(pa.float32())}),
}

# No parameter or metric of a method may have one of these names. The last few exist only where a trial has a value.
TRIAL_COLUMNS = frozenset(
    [
        *SCHEMAS["trials"].names,
        *ADDED_COLUMNS.names,
        "diverged_stage",
        "diverged_epoch",
        "method_notes",
        "validation_score_by_clip",
    ]
)


class Damaged(InputError):
    """A stored file that cannot be read."""

    def __init__(self, path: Path) -> None:
        super().__init__(f"{path} is damaged. Run the sweep again: it sets the file aside and trains what it held.")
        self.path = path


def file_of(folder: Path, kind: str) -> Path:
    """Returns the path of a folder's Parquet file of one kind, such as "trials" or "plan"."""
    return folder / f"{kind}.parquet"


def table_of(schema: pa.Schema, columns: Mapping[str, list]) -> pa.Table:
    """Returns columns of values as a table. A column that the schema lacks takes the type of its values.

    That is text where they are of several kinds, as in `gamma: [scale, 0.1]`. Named sessions are text too.
    """
    types = dict(zip(schema.names, schema.types, strict=True))
    if any(isinstance(session, str) for session in columns.get("session", ())):
        del types["session"]
    return pa.table(
        {name: pa.array(values, types[name]) if name in types else _array(values) for name, values in columns.items()}
    )


def _array(values: list) -> pa.Array:
    """Returns the values as an Arrow array, as text if they mix text, numbers and booleans."""
    examples = {type(value): value for value in values}.values()
    if _are_mixed(pa.scalar(value).type for value in examples):
        return pa.array([pa.scalar(value).cast(_TEXT) for value in values], _TEXT)
    return pa.array(values)


def concatenate(tables: Sequence[pa.Table]) -> pa.Table:
    """Stacks tables whose columns may differ. A column that holds several kinds of values becomes text."""
    types = defaultdict(set)
    for table in tables:
        for field in table.schema:
            types[field.name].add(field.type)
    if mixed := {name for name, found in types.items() if _are_mixed(found)}:
        tables = [
            table.cast(pa.schema(each.with_type(_TEXT) if each.name in mixed else each for each in table.schema))
            for table in tables
        ]
    return pa.concat_tables(tables, promote_options="permissive")


def _are_mixed(types: Iterable[pa.DataType]) -> bool:
    """Whether there are at least two of text, numbers and switches among these types."""
    return len({_FLOAT if each == _INT else each for each in types} & {_TEXT, _FLOAT, pa.bool_()}) > 1


def writer(path: Path, schema: pa.Schema) -> pq.ParquetWriter:
    """Opens a Parquet file for writing, with the format version and checksums."""
    stamps = {VERSION_KEY: str(VERSION), _COLUMNS_KEY: _checksum(schema)}
    stamped = schema.with_metadata((schema.metadata or {}) | stamps)
    return pq.ParquetWriter(path, stamped, compression="zstd", write_page_checksum=True)


def reader(path: Path) -> pq.ParquetFile:
    """Opens a Parquet file, and raises `InputError` if it is foreign, damaged or from a newer release."""
    file = pq.ParquetFile(path, page_checksum_verification=True)
    stamps, checksum = file.schema_arrow.metadata or {}, _checksum(file.schema_arrow)
    version = stamps.get(VERSION_KEY)
    if version is None and _COLUMNS_KEY not in stamps:
        raise InputError(f"{path} was not written by cate-sweep. Move it away, or choose another folder.")
    if not (version and version.isdigit()):
        raise Damaged(path)
    if int(version) > VERSION:
        raise InputError(f"{path} has format version {int(version)}, from a newer cate-sweep. Upgrade to open it.")
    if stamps.get(_COLUMNS_KEY, checksum) != checksum:
        raise Damaged(path)
    return file


def crc32(content: bytes) -> bytes:
    """Returns a checksum as decimal digits, to be stored in a file's metadata."""
    return b"%d" % zlib.crc32(content)


def _checksum(schema: pa.Schema) -> bytes:
    """Returns the checksum of the columns' names and types."""
    columns = ",".join(f"{field.name} {field.type}" for field in schema)
    return crc32(columns.replace("<element:", "<item:").encode())  # Parquet renames the inside of a list


def is_sound(path: Path) -> bool:
    """Returns whether all of a file can be read. A foreign file, or one from a newer release, raises `InputError`."""
    try:
        with reader(path) as file:
            for group in range(file.num_row_groups):
                file.read_row_group(group, use_threads=False)
    except Damaged:
        return False
    except InputError, PermissionError, MemoryError:
        raise
    except Exception:  # damage shows as almost any error
        return False
    return True
