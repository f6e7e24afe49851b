"""A clip holds the EEG that its label belongs to, wherever the events are kept and whatever broke the recording."""

import edfio
import mne
import numpy as np
import pytest

from cate_sweep.data.formats.triggers import trigger_events
from cate_sweep.errors import InputError
from tests.data.files import (
    CUES,
    HANDS,
    NAMES,
    edf_signals,
    noise,
    raw_of,
    read,
    write_brainvision,
    write_edf,
    write_eeglab,
    write_fif,
    write_paused_edf,
)

SIDES = [side for _, side in CUES]


def assert_clips(corpus, x, seconds, labels):
    np.testing.assert_allclose(corpus.x, [x[:, round(100 * at) :][:, :200] for at in seconds], atol=0.06)
    assert corpus.label.tolist() == labels


def pulses(codes, held=5):
    line = np.zeros(4000)
    for (second, _), code in zip(CUES, codes, strict=True):
        line[second * 100 :][:held] = code
    return line


def test_a_pause_in_an_edf_shifts_no_clip(tmp_path):
    x, clock = noise(), [*range(20), *range(25, 45)]
    cues = [(2, "left"), (19, "left"), (22, "left"), (27, "right"), (42.5, "left")]
    corpus = read(write_paused_edf(tmp_path / "a.edf", x, clock, cues), **HANDS)
    assert_clips(corpus, x, [2, 22, 37.5], ["left", "right", "left"])
    assert corpus.start.tolist() == [2, 27, 42.5]
    assert "across a pause, a splice or a gap (at 19 s)" in corpus.notes[0] and "lies in a pause" in corpus.notes[1]


@pytest.mark.parametrize("form", ["eeglab", "brainvision", "mne"])
def test_nothing_is_cut_or_filtered_across_a_splice(tmp_path, form):
    x, keys = noise(), HANDS
    x[:, 750:] += 800
    if form == "eeglab":
        events = sorted([(side, at * 100 + 1.0) for at, side in CUES] + [("boundary", 750.5)], key=lambda e: e[1])
        path = write_eeglab(tmp_path / "a.set", x, events)
    elif form == "brainvision":
        markers = [("New Segment", "", 0), ("New Segment", "", 7.5), *(("Comment", side, at) for at, side in CUES)]
        path = write_brainvision(tmp_path / "a.vhdr", x, markers)
        keys = HANDS | {"events": {"left": "Comment/left", "right": "Comment/right"}}
    else:
        raw = mne.concatenate_raws([raw_of(x[:, :750]), raw_of(x[:, 750:])], verbose="error")
        raw.annotations.append([at for at, _ in CUES], 0, SIDES)
        path = write_fif(tmp_path / "a_raw.fif", raw)
    corpus = read(path, **keys)
    assert_clips(corpus, x, [2, *range(12, 40, 5)], [SIDES[0], *SIDES[2:]])
    assert "left out 1 of 8 clips" in corpus.notes[0]
    whole = read(path, parameters={"highpass": 1})
    assert whole.start[6:8].tolist() == [6, 7.5] and np.abs(whole.x).max() < 150


def test_a_calibrated_trigger_channel_keeps_its_codes(tmp_path):
    raw = raw_of(
        np.vstack([x := noise(), pulses([1, 2, 3, 1, 2, 3, 3, 3])]), [*NAMES, "STI 014"], ["eeg"] * 3 + ["stim"]
    )
    for channel in raw.info["chs"]:
        channel["cal"] = 1e-6
    corpus = read(write_fif(tmp_path / "a_raw.fif", raw), events=[1, 2], clip=(0, 2))
    assert_clips(corpus, x, [2, 7, 17, 22], ["1", "2", "1", "2"])


@pytest.mark.parametrize(
    ("runs", "expected"),
    [
        ([(0, 9), (1, 1), (3, 5), (0, 9)], [(10, 3)]),  # one line rises early
        ([(0, 9), (3, 5), (1, 1), (0, 9)], [(9, 3)]),  # one falls late
        ([(0, 9), (1, 50), (3, 1), (2, 50), (0, 9)], [(9, 1), (60, 2)]),  # on the way from one code to the next
        ([(0, 9), (1, 50), (129, 20), (1, 50), (0, 9)], [(9, 1), (59, 129)]),  # a button during a code
        ([(0, 9), (128, 9), (129, 9), (1, 50), (0, 9)], [(9, 128), (18, 129)]),  # its release is not the code's start
        ([(0, 9), (1, 1), (0, 9), (1, 1), (2, 1), (0, 9)], [(9, 1), (19, 1), (20, 2)]),  # pulses of one sample
        ([(4, 9), (5, 1), (4, 9)], [(0, 4), (9, 5)]),  # one on top of a resting level
        ([(0, 9), (3, 50), (1, 50), (0, 9)], [(9, 3), (59, 1)]),  # codes that follow each other
        ([(1, 500), (3, 500), (1, 500)], [(0, 1), (500, 3), (1000, 1)]),  # states that are held
    ],
)
def test_glitches_and_buttons_are_no_events(runs, expected):
    events, _ = trigger_events("file", {"STI": np.repeat(*zip(*runs, strict=True))}, 100)
    assert [(round(event.onset * 100), int(event.name)) for event in events] == expected


@pytest.mark.parametrize("seed", range(5))
def test_clean_triggers_equal_mnes(seed):
    rng = np.random.default_rng(seed)
    line = np.concatenate([np.repeat([0, rng.integers(1, 256)], rng.integers(1, 30, 2)) for _ in range(50)])
    expected = mne.find_events(raw_of(line[None], ["STI 014"], "stim"), shortest_event=1, verbose="error")
    events, notes = trigger_events("file", {"STI 014": line}, 100)
    assert [[round(event.onset * 100), int(event.name)] for event in events] == expected[:, ::2].tolist() and not notes


@pytest.mark.parametrize("place", ["tsv", "tsv codes", "eve", "marker", "named", "faster", "lines", "twice"])
def test_events_are_found_where_people_keep_them(tmp_path, place):
    x, line, path = noise(), pulses([1, 2] * 4), tmp_path / "sub-01_task-a_eeg.edf"
    keys = {"events": {"left": 1, "right": 2}, "clip": (0, 2)}
    if place in ("tsv", "tsv codes", "twice"):
        # The annotations repeat the table, a sample late.
        write_edf(path, edf_signals(x), [(at + 0.01, side) for at, side in CUES] if place == "twice" else ())
        rows = "".join(f"{at}\tn/a\t{side}\t{1 + (side == 'right')}.0\n" for at, side in CUES)
        path.with_name("sub-01_task-a_events.tsv").write_text(f"onset\tduration\ttrial_type\tvalue\n{rows}")
        keys = keys if place == "tsv codes" else HANDS
    elif place == "eve":
        path = write_fif(tmp_path / "a_raw.fif", raw_of(np.hstack([noise(times=300), x])).crop(3))
        events = [(300 + 100 * at, 0, 1 + (side == "right")) for at, side in CUES]
        mne.write_events(tmp_path / "a-eve.fif", np.array(events), verbose="error")
    elif place == "lines":
        raw = raw_of(np.vstack([x, line == 1, line == 2]), [*NAMES, "left", "right"], ["eeg"] * 3 + ["stim"] * 2)
        path, keys = write_fif(tmp_path / "a_raw.fif", raw), HANDS
    else:
        name, speed = "P7" if place == "named" else "MARKER", 4 if place == "faster" else 1
        write_edf(path, [*edf_signals(x), (name, line.repeat(speed), 100 * speed, "uV")])
        keys |= {"stim_channel": "p7"} if place == "named" else {}
    assert_clips(read(path, **keys), x, range(2, 40, 5), SIDES)


@pytest.mark.parametrize("form", ["bdf", "edf"])
def test_a_status_channel_gives_only_its_trigger_lines(tmp_path, form):
    x, line = noise(), pulses([1, 2] * 4)
    signal, file, bits = (edfio.BdfSignal, edfio.Bdf, 23) if form == "bdf" else (edfio.EdfSignal, edfio.Edf, 15)
    if form == "bdf":  # BioSemi reports on its amplifier in the upper bits
        line += 2**20 + 2**16 * (np.arange(4000) > 1000)
    status = signal(line, 100, label="Status", physical_range=(-(2**bits), 2**bits - 1))
    eeg = [signal(row, 100, label=name, physical_dimension="uV") for name, row in zip(NAMES, x, strict=True)]
    file([*eeg, status]).write(path := tmp_path / f"a.{form}")
    assert_clips(read(path, events={"left": 1, "right": 2}, clip=(0, 2)), x, range(2, 40, 5), SIDES)


def test_a_new_file_of_events_is_seen(tmp_path):
    path = write_edf(tmp_path / "a.edf", edf_signals(noise()))
    with pytest.raises(InputError, match="stim_channel"):
        read(path, **HANDS)
    for onset in 3, 4:
        (tmp_path / "a_events.tsv").write_text(f"onset\ttrial_type\n{onset}\tleft\n9\tright\n")
        assert read(path, **HANDS).start.tolist() == [onset, 9]


def test_a_class_can_join_several_events(tmp_path):
    path = write_fif(tmp_path / "a_raw.fif", raw_of(noise(), annotations=[(1, "1"), (5, "T1"), (9, "T2"), (9, "go")]))
    corpus = read(path, events={"rest": 1, "move": ["T1", "T2", "go"]}, clip=(0, 2))
    assert corpus.label.tolist() == ["rest", "move", "move"]
    with pytest.raises(InputError, match="both at 9 s"):
        read(path, events=["T2", "go"], clip=(0, 2))
    with pytest.raises(ValueError, match="'T1' to two classes"):
        read(path, events={"a": "T1", "b": ["T2", "T1"]}, clip=(0, 2))


def test_events_past_the_data_are_counted(tmp_path):
    corpus = read(write_edf(tmp_path / "a.edf", edf_signals(noise(times=2000)), CUES), **HANDS)
    assert len(corpus.x) == 4 and "left out 4 of 8 clips" in corpus.notes[0]
    path = write_brainvision(tmp_path / "a.vhdr", noise(times=2000), [("Comment", side, at) for at, side in CUES])
    assert "MNE warns: Omitted 4 annotation" in read(path).notes[0]
    with pytest.raises(InputError, match="Did you mean 'Comment/left'"):
        read(path, **HANDS)


def test_a_class_whose_only_clip_does_not_fit_says_so(tmp_path):
    path = write_fif(tmp_path / "a_raw.fif", raw_of(noise(), annotations=[(2, "rest"), (35, "task")]))
    with pytest.raises(InputError, match=r"'task' is left: the clip at 35 s runs 5 s past the end.* Shorten 'clip'"):
        read(path, events=["rest", "task"], clip=(0, 10))


@pytest.mark.parametrize(
    ("marks", "windows"),
    [
        ([(10, "task", 2), (12, "break", 8)], 1),
        ([(10, "task", 2)], 4),  # nothing says that something else follows
        ([(10, "task", 0.01), (12, "break", 8)], 4),  # a cue
        ([(10, "task", 9), (12, "press")], 4),
    ],
)
def test_a_block_ends_its_clip_where_something_else_begins(tmp_path, marks, windows):
    corpus = read(
        write_fif(tmp_path / "a_raw.fif", raw_of(noise(), annotations=marks)), events=["task"], clip=(0, 8), window=2
    )
    assert len(corpus.x) == windows and len(corpus.notes) == (windows < 4)


@pytest.mark.parametrize("seed", range(4))
def test_stretches_marked_bad_are_left_out_as_in_mne(tmp_path, seed):
    rng = np.random.default_rng(seed)
    spans = zip(
        rng.integers(0, 150, 5) / 4, rng.choice(["BAD_blink", "bad"], 5), rng.integers(1, 12, 5) / 4, strict=True
    )
    raw = raw_of(noise(), annotations=list(spans))
    expected = mne.make_fixed_length_epochs(raw, 1, preload=True, verbose="error")
    corpus = read(write_fif(tmp_path / "a_raw.fif", raw))
    assert corpus.window.tolist() == expected.selection.tolist()
    assert f"left out {40 - len(expected)} of 40 windows in stretches marked bad" in corpus.notes[0]
