"""Tells scalp channels from other sensors, and gives an electrode the same name in every dataset."""

import re
from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, NamedTuple

from cate_sweep.errors import InputError

if TYPE_CHECKING:
    from mne.channels import DigMontage

_OLD_NAMES = {"T3": "T7", "T4": "T8", "T5": "P7", "T6": "P8"}
_ROWS = "N|NFP|FP|AFP|AF|AFF|F|FFC|FFT|FC|FT|FCC|FTT|C|T|CCP|TTP|CP|TP|CPP|TPP|P|PPO|PO|POO|O|OI|I|CB"
_SITE = rf"(?:{_ROWS})(?:Z|[1-9]H?|10H?)"
_STANDARD = re.compile(rf"{_SITE}(?:-{_SITE})?")  # a site of the 10-5 system, or a bipolar pair of them
_ELECTRODE = r"(?:[A-Z]{0,4}[_-]?\d{1,3}[A-Z']?|[A-Z]{1,3}Z)"
_LIKE_AN_ELECTRODE = re.compile(rf"{_ELECTRODE}(?:-{_ELECTRODE})?|CH[A-Z]*[_-]?\d+")
_NUMBERED = re.compile(r"(?:[A-H]|CH[A-Z]*)?[_-]?\d+")
_REFERENCE = re.compile(r"[-:/_](?:REF\d*|LE|RE|AVG?|AR|CAR|(?:[AM][12]){1,2})$")
_EAR = re.compile(r"[AM][12]|[LR]PA|[LR]M|(?:LEFT|RIGHT|[LR])[_-]?(?:EAR|MAST(?:OID)?)")
TRIGGER = re.compile(r"^(?:STATUS|TRIG|TRG|STI|MARK|MKR|EVENT)", re.IGNORECASE)
_SENSOR = re.compile(
    # Eyes, muscles and heart.
    r"E[OCKM]G|EYE|BLINK|PUPIL|GAZE|CHIN|MENTAL|LEG|TIB|ZYGO|CORRUG|TRAPEZ|MASSETER|HEART|PULS|PLET|PPG|BVP"
    r"|^(?:[VH]EO|(?:[LR]OC|[LR]AT|[LR]HE|[LRVH]?EO|[IS]O[12Z]?|LO[12]|PG[12]|HRV?|PR|RR|BP|IBI|ARM\w*)(?![A-Z0-9]))"
    # Breathing, blood and skin.
    r"|RESP|FLOW|THOR|CHEST|ABD|NASAL|SNOR|THERM|CANNULA|BELT|EFFORT|PRES|PAP|LEAK|TIDAL|S[AP]?O2|CO2|OXY|OXI|^OX"
    r"|GSR|^EDA|^SC[LR]|SKIN|TEMP(?!ORAL)"
    # Movement, the room, and the amplifier's own channels.
    r"|^POS(?:ITION)?$|BODY|ACC|GYRO|MAGN|MOTION|QUAT|^[XYZ]_?DIR|FORCE|LIGHT|PHOT|SOUND|AUDIO|^MIC|BUTTON"
    r"|AUX|MISC|ANALOG|DIGITAL|^(?:EXG|ERG|BIP|DC|EXT|POL\$|CQ|EQ|RAW_CQ|OTHER|SYNC|BURSTS|SUPPR)|^-*$"
    r"|COUNTER|INTERPOLATED|BATTERY|TIME|SAMPLE|INDEX|PACKET|QUALITY|IMPED|VALID"
)


class ChannelChoice(NamedTuple):
    """What became of a file's channels. The keys are their positions in the file."""

    scalp: dict[int, str]  # The values are canonical names.
    ears: dict[int, str]  # Ears and mastoids serve only as a reference.
    dropped: tuple[str, ...]  # These are the file's own names for the channels that are not scalp EEG.
    notes: tuple[str, ...]

    @property
    def kept(self) -> dict[int, str]:
        """The scalp channels and then the ears, by position."""
        return self.scalp | self.ears


def canonical(name: str) -> str:
    """Returns an electrode's 10-5 name in capitals, without its reference: "EEG T3-REF" and "T3:M2" are both T7."""
    name = re.sub(r"^EEG[\s:_-]*(?=\w)", "", name.strip().upper())
    name = _REFERENCE.sub("", re.sub(r"[\s.]", "", name))
    if joined := re.fullmatch(rf"({_SITE})[AM][12]", name):
        name = joined[1]
    return "-".join(_OLD_NAMES.get(site, site) for site in name.split("-"))


def is_standard(name: str) -> bool:
    """Whether a canonical name is a site of the 10-5 system, or a pair of them."""
    return bool(_STANDARD.fullmatch(name))


def standard_montage() -> DigMontage:
    """Returns MNE's positions of the sites of the 10-5 system."""
    import mne

    return mne.channels.make_standard_montage("colin27_1005")


def is_electrode(name: str) -> bool:
    """Whether a canonical name has the form of an electrode's, such as C3, L12 or 7, and is no known sensor's."""
    return is_standard(name) or bool(_LIKE_AN_ELECTRODE.fullmatch(name) and not is_sensor(name))


def is_sensor(name: str) -> bool:
    """Whether a canonical name is that of a body sensor, a trigger or an amplifier's own channel."""
    return bool(_SENSOR.search(name) or TRIGGER.search(name))


def choose_channels(
    source: object, names: Sequence[str], not_eeg: Collection[int] = (), eeg_channels: Collection[str] | None = None
) -> ChannelChoice:
    """Sorts a recording's channels by their names, since many formats call every channel EEG.

    Returns which are scalp EEG, which are ears and which are dropped. Raises an InputError if there is no scalp
    channel, or if two name the same electrode.

    Args:
        source: The file, for messages.
        names: All of its channels.
        not_eeg: The positions of those that the file itself says are not EEG.
        eeg_channels: The user's own list of the scalp channels, which overrides everything else.
    """
    named, notes = _without_repeats(source, names)
    ears = {at: name for at, name in named.items() if _EAR.fullmatch(name)}
    if eeg_channels:
        wanted = set(map(canonical, eeg_channels))
        scalp = {at: name for at, name in named.items() if name in wanted}
    else:
        candidates = {at: name for at, name in named.items() if at not in not_eeg and not is_sensor(name)}
        scalp = _scalp_among(candidates, names)
        if unsure := [names[at] for at in candidates if at not in scalp and at not in ears]:
            notes.append(
                f"{source}: left out {', '.join(unsure)}, whose names are not those of scalp electrodes. "
                "If they are EEG, list all scalp channels under 'eeg_channels'."
            )
    if not scalp:
        raise InputError(f"{source}: has no scalp EEG among its channels {', '.join(names[:8])}. Leave it out.")
    first: dict[str, int] = {}
    for at, name in scalp.items():
        if first.setdefault(name, at) != at:
            twins = f"'{names[first[name]]}' and '{names[at]}'"
            raise InputError(f"{source}: the channels {twins} are both {name}. Rename or drop one.")
    ears = {at: name for at, name in ears.items() if at not in scalp and list(ears.values()).count(name) == 1}
    return ChannelChoice(scalp, ears, tuple(names[at] for at in named if at not in scalp), tuple(notes))


def _without_repeats(source: object, names: Sequence[str]) -> tuple[dict[int, str], list[str]]:
    """Returns canonical names by position, keeping only the first of a repeated electrode, and notes on the repeats.

    MNE renames a channel that is listed twice to NAME-0 and NAME-1.
    """
    named, notes = {}, []
    for at, name in enumerate(names):
        repeat = re.fullmatch(r"(.+)-(\d+)", name)
        if not (repeat and f"{repeat[1]}-0" in names and is_standard(canonical(repeat[1]))):
            named[at] = canonical(name)
        elif repeat[2] == "0":
            named[at] = canonical(repeat[1])
        else:
            notes.append(f"{source}: lists the channel {repeat[1]} more than once. Only the first is used.")
    return named, notes


def _scalp_among(candidates: dict[int, str], names: Sequence[str]) -> dict[int, str]:
    """Returns the candidates that are scalp electrodes, by position.

    One that is only numbered, such as E12, keeps the file's name after a "#", so that it is never taken for a standard
    site.
    """
    if not any(re.fullmatch(r"E[3-9]", name) for name in candidates.values()):
        # Outside a net that is numbered E1, E2, E3..., these are the eye electrodes of a sleep study.
        candidates = {at: name for at, name in candidates.items() if not re.match(r"E[12](?:-|$)", name)}
    standard = {at for at, name in candidates.items() if is_standard(name)}
    others = {at: name for at, name in candidates.items() if at not in standard and not _EAR.fullmatch(name)}
    numbered = {at for at, name in others.items() if _NUMBERED.fullmatch(name)}
    lettered = [at for at in numbered if re.fullmatch(r"[A-H]\d+", others[at])]
    if len(lettered) > len(standard):
        # On a cap numbered like BioSemi's A1 to D32, A1 is no ear and C3 is not the 10-20 system's C3.
        numbered |= {at for at, name in candidates.items() if _NUMBERED.fullmatch(name)}
    kept = standard | numbered | set(others)
    if len(standard | numbered) > len(others.keys() - numbered):
        # Among names that are mostly known, a word such as "Joystick", or a spare input such as X1, is no electrode.
        kept -= {
            at
            for at, name in others.items()
            if not names[at].upper().startswith("EEG") and (not is_electrode(name) or re.fullmatch(r"X\d+", name))
        }
    return {at: f"#{names[at].strip().upper()}" if at in numbered else candidates[at] for at in sorted(kept)}
