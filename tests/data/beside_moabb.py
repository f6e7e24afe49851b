"""Compares our windows with MOABB's `get_data`. Run it only where there is no route out: MOABB contacts its host."""

import sys
from pathlib import Path

import mne
import numpy as np
from moabb import datasets
from moabb.paradigms import SSVEP, FilterBankSSVEP

from cate_sweep.data.custom.moabb import MoabbDataset
from cate_sweep.data.custom.recordings import RecordingsTable
from cate_sweep.preprocessing import load

EVENTS = {"rest": 1, "13": 2, "21": 3, "17": 4}


def with_events(path):
    """MOABB's own copies of these files have the events inside."""
    raw = mne.io.read_raw_fif(path, preload=True)
    events = mne.read_events(str(path).replace("_raw.fif", "-eve.fif"))
    names = {code: name for name, code in EVENTS.items()}
    return raw.set_annotations(mne.annotations_from_events(events, raw.info["sfreq"], names))


def main(folder):
    def sessions(_, subject):
        paths = sorted(folder.glob(f"subject{subject:02}_*_raw.fif"))
        return {"0": {str(run): with_events(path) for run, path in enumerate(paths)}}

    datasets.Kalunga2016.nemar_id = None
    datasets.Kalunga2016._get_single_subject_data = sessions
    bank = [(12.5, 13.5), (16.5, 17.5), (20.5, 21.5)]
    ours = [
        RecordingsTable(recordings=folder / "recordings.csv", events=EVENTS, clip=(2, 4)),
        MoabbDataset(moabb="Kalunga2016", subjects=(2, 4)),
    ]
    pipelines = [
        (SSVEP(fmin=7, fmax=45, n_classes=4), {"highpass": 7, "lowpass": 45}),
        (FilterBankSSVEP(filters=bank, n_classes=4), {"filter_bank": bank}),
    ]
    compared = 0
    for paradigm, parameters in pipelines:
        x, labels, metadata = paradigm.get_data(datasets.Kalunga2016(), [2, 4])
        x = np.concatenate(np.moveaxis(x, 3, 0), axis=1) if x.ndim == 4 else x
        for dataset in ours:
            corpus = load(dataset, signal="raw", **parameters)
            np.testing.assert_allclose(corpus.x, x[..., :-1], atol=1e-5 * x.std())  # MOABB keeps the sample at 4 s
            assert corpus.label.tolist() == list(labels) and corpus.subject.tolist() == list(map(str, metadata.subject))
            compared += 1
    print(f"equal in {compared} comparisons")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
