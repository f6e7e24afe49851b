"""The parameters of preprocessing, which a search space fixes, sweeps or searches like any others."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, field_validator, model_validator

from cate_sweep.schema import Schema


def _checked_band(band: tuple[float, float]) -> tuple[float, float]:
    """Returns the band. Raises a ValueError unless 0 <= low < high."""
    if not 0 <= band[0] < band[1]:
        raise ValueError("a band is [low, high] in Hz, with low below high")
    return band


def _as_names(value: Any) -> Any:
    """Wraps a single name in a list, and returns any other value unchanged."""
    return [value] if isinstance(value, str) else value


Band = Annotated[tuple[float, float], AfterValidator(_checked_band)]
_Names = Annotated[tuple[str, ...], BeforeValidator(_as_names), Field(min_length=1)]
# A search over these compares windows of different number and length, so it scores whole clips.
WINDOWING = frozenset({"tmin", "tmax", "window"})
TIMING = WINDOWING | {"baseline", "resample"}  # these decide whether a clip fits into its recording


class Preprocessing(Schema):
    """What is done to raw EEG before a model reads it. The steps run in the order of the fields.

    Example:
        Preprocessing(highpass=4, lowpass=40, resample=125, tmin=0.5, tmax=3.5)
    """

    reference: str | _Names | None = None  # This is "average", or the channels whose mean is subtracted.
    channels: _Names | None = None  # Only these channels are kept.
    notch: float | None = Field(None, ge=0)  # This and the next two are in Hz, and 0 means no filter.
    highpass: float | None = Field(None, ge=0)
    lowpass: float | None = Field(None, ge=0)
    # Each band gives a filtered copy of the channels.
    filter_bank: tuple[Band, ...] | None = Field(None, min_length=1, max_length=64)
    resample: float | None = Field(None, ge=1, le=20_000)  # Hz
    tmin: float | None = None  # It is in seconds from the event, or from the start of a file that has one label.
    tmax: float | None = None
    window: float | None = Field(None, gt=0, le=600)  # seconds
    # It is in seconds from the event; null is the clip's edge.
    baseline: tuple[float | None, float | None] | None = None
    reject: float | None = Field(None, gt=0)  # Training windows above this many microvolts peak to peak are left out.
    align: Literal["none", "euclidean"] = "none"
    bands: dict[str, Band] | None = Field(None, min_length=1, max_length=200)  # DE is computed in these bands.

    @field_validator("notch", "highpass", "lowpass", "resample", "tmin", "tmax", "window", "reject", mode="before")
    @classmethod
    def _refuse_booleans(cls, value: Any) -> Any:
        if isinstance(value, bool):
            raise ValueError(f"should be a number or null, not {str(value).lower()}")
        return value

    @field_validator("reference", mode="before")
    @classmethod
    def _normalise_reference(cls, value: Any) -> Any:
        """Lower-cases "average" and "none". Raises a ValueError unless the value is null, a name or a list of names."""
        if isinstance(value, str):
            return value.lower() if value.lower() in ("average", "none") else value
        if value is not None and not (isinstance(value, list | tuple) and value):
            raise ValueError("should be 'average', or channel names such as [M1, M2]")
        return value

    @field_validator("align", mode="before")
    @classmethod
    def _null_is_none(cls, value: Any) -> Any:
        return "none" if value is None else value

    @field_validator("bands")
    @classmethod
    def _sort_bands_by_frequency(cls, bands: dict[str, Band] | None) -> dict[str, Band] | None:
        return bands and dict(sorted(bands.items(), key=lambda item: item[1]))

    @model_validator(mode="after")
    def _check_order(self) -> Self:
        """Raises a ValueError if a range of frequencies or times is reversed, or if the filter bank repeats a band."""
        if self.highpass and self.lowpass and self.highpass >= self.lowpass:
            raise ValueError(f"'highpass' ({self.highpass:g} Hz) must be below 'lowpass' ({self.lowpass:g} Hz)")
        if self.tmin is not None and self.tmax is not None and self.tmin >= self.tmax:
            raise ValueError(f"'tmin' ({self.tmin:g} s) must be before 'tmax' ({self.tmax:g} s)")
        start, end = self.baseline or (None, None)
        if start is not None and end is not None and start > end:
            raise ValueError("'baseline' is [start, end] in seconds from the event, and must not end before it starts")
        if self.filter_bank and len(set(self.filter_bank)) < len(self.filter_bank):
            raise ValueError("'filter_bank' has the same band twice")
        return self

    @property
    def aligns(self) -> bool:
        return self.align == "euclidean"

    @property
    def filters(self) -> bool:
        """Whether any filter is set. Resampling does not count."""
        return bool(self.notch or self.highpass or self.lowpass or self.filter_bank)

    @property
    def in_use(self) -> list[str]:
        """The names of the parameters that are set and not switched off."""
        return [name for name, value in self if value not in (None, "none") and (value or name in ("tmin", "tmax"))]
