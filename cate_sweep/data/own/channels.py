"""Channel names as amplifiers spell them become names that mean the same electrode in every dataset."""

import re
from collections.abc import Sequence

_OLD_NAMES = {"T3": "T7", "T4": "T8", "T5": "P7", "T6": "P8"}
_ROWS = "N|NFP|FP|AFP|AF|AFF|F|FFC|FFT|FC|FT|FCC|FTT|C|T|CCP|TTP|CP|TP|CPP|TPP|P|PPO|PO|POO|O|OI|I|CB"
_SITE = rf"(?:{_ROWS})(?:Z|[1-9]H?|10H?)"
_SCALP = re.compile(rf"{_SITE}(?:-{_SITE})?")  # a site of the 10-5 system, or a bipolar pair
_REFERENCE = re.compile(r"-(?:REF\d*|LE|RE|AVG?|AR|CAR|(?:[AM][12]){1,2})$")
_AUXILIARY = re.compile(r"E[OCKM]G|^[VH]EO|^(?:EXG|AUX|GSR|EDA|ERG|RESP|PLET|TEMP|ACC|GYRO|STATUS|TRIG|STI|MARK|EVENT)")
_EAR = re.compile(r"[AM][12]")


def canonical(name: str) -> str:
    name = re.sub(r"^EEG[\s:_-]*(?=\w)", "", name.strip().upper())
    name = _REFERENCE.sub("", re.sub(r"[\s.]", "", name))
    return "-".join(_OLD_NAMES.get(site, site) for site in name.split("-"))


def scalp_channels(names: Sequence[str]) -> dict[int, str]:
    """The canonical names of the scalp channels, by position. Many formats call every channel EEG."""
    named = {index: name for index, name in enumerate(map(canonical, names)) if not _AUXILIARY.search(name)}
    standard = {index: name for index, name in named.items() if _SCALP.fullmatch(name)}
    numbered = [index for index, name in named.items() if re.fullmatch(r"(?:[A-H]|CH[A-Z]*)?[_-]?\d+", name)]
    if sum(index not in standard and not _EAR.fullmatch(named[index]) for index in numbered) > len(standard):
        # On a numbered cap, such as BioSemi's A1 to D32, A1 is no ear and C3 is not the 10-20 system's C3.
        return {index: f"#{names[index].strip().upper()}" for index in numbered}
    return standard or {index: name for index, name in named.items() if not _EAR.fullmatch(name)}
