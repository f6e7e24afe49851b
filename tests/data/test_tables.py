import numpy as np
import pandas as pd
import pytest

from cate_sweep.data.custom import features
from cate_sweep.data.custom.features import FeatureTable, read_unlabelled_table
from cate_sweep.data.custom.recordings import RecordingsTable
from cate_sweep.data.formats import table
from cate_sweep.errors import InputError
from cate_sweep.preprocessing import load

CLEAN = """subject,label,T3_alpha,T3_theta,Cz_alpha,Cz_theta
s10,calm,1.5,2.5,3.5,-4.5
s10,calm,1.25,2,3,4
s10,fun,5,6,7,8e-1
s10,calm,9,10,11,12
s2,fun,13,14,15,16
"""
AS_SAVED = {
    "clean": str,
    "semicolons and decimal commas": lambda text: text.replace(",", ";").replace(".", ","),
    "quoted decimal commas": lambda text: "\n".join(
        ",".join(f'"{cell.replace(".", ",")}"' for cell in line.split(",")) for line in text.splitlines()
    ),
    "tabs": lambda text: text.replace(",", "\t"),
    "byte-order mark and CRLF": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "capital header": lambda text: text.split("\n")[0].upper() + text[text.index("\n") :],
    "spaces": lambda text: text.replace(",", " , "),
    "empty rows and columns": lambda text: text.replace("\n", ",,\n\n,,,\n"),
    "title": lambda text: 'The "calm" study; by subject, my_export\n\n' + text,
}


@pytest.fixture
def read(tmp_path):
    def read(content, keys=None, **options):
        path = tmp_path / ("table.csv" if isinstance(content, str | bytes) else "table.parquet")
        if isinstance(content, pd.DataFrame):
            content.to_parquet(path)
        else:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        return load(FeatureTable(features=path, **(keys or {})), **options)

    return read


@pytest.mark.parametrize("save", AS_SAVED.values(), ids=AS_SAVED)
def test_a_feature_table_reads_the_same_however_saved(read, save):
    corpus = read(save(CLEAN))
    assert (corpus.channels, corpus.bands, corpus.subjects) == (("T7", "CZ"), ("theta", "alpha"), ["s2", "s10"])
    assert corpus.x[1].tolist() == [[2.5, 1.5], [-4.5, 3.5]] and corpus.x[3, 1, 0] == np.float32(0.8)
    assert corpus.label.tolist() == ["fun", "calm", "calm", "fun", "calm"]
    assert corpus.clip.tolist() == [1, 1, 1, 2, 3] and corpus.window.tolist() == [0, 0, 1, 0, 0]


@pytest.mark.parametrize("form", [form for form in AS_SAVED if "decimal" not in form])
def test_a_recordings_table_reads_the_same_however_saved(tmp_path, write_fif, form):
    write_fif("a b.fif", 0)
    write_fif("c.fif", 1)
    text = AS_SAVED[form]("file,subject,session,label,age\na b.fif,007,2,rest,31\nc.fif,007,1,task,31\n")
    (tmp_path / "r.csv").write_bytes(text.encode())
    corpus = load(RecordingsTable(recordings=tmp_path / "r.csv", window=10))
    assert (corpus.subjects, corpus.session.tolist(), corpus.label.tolist()) == (["007"], [1, 2], ["task", "rest"])


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("parquet", [False, True])
def test_shuffled_rows_and_columns_equal_pandas_sort(read, seed, parquet):
    rng = np.random.default_rng(seed)
    keys = ["subject", "session", "clip", "window"]
    frame = pd.MultiIndex.from_product([[1, 2, 10], [1, 3], range(1, 12), range(3)], names=keys).to_frame(index=False)
    frame["label"] = np.where(frame["clip"] % 2, "odd", "even")
    names = [f"{channel}_{band}" for channel in ("O1", "O2") for band in ("delta", "beta", "gamma")]
    frame[names] = rng.normal(size=(len(frame), 6)).astype("float32")
    mixed = frame.sample(frac=1, random_state=seed).sample(frac=1, axis=1, random_state=seed)
    corpus = read(mixed if parquet else mixed.to_csv(), sessions=[3])
    expected = frame[frame.session == 3]
    columns = [f"{channel}_{band}" for channel in corpus.channels for band in ("delta", "beta", "gamma")]
    np.testing.assert_array_equal(corpus.x.reshape(-1, 6), expected[columns])
    for key in [*keys, "label"]:
        np.testing.assert_array_equal(getattr(corpus, key).astype(str), expected[key].astype(str))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("1.25", "", "row 3: 't3_alpha' is empty"),
        ("1.25", "nan", "row 3: 't3_alpha' is empty, NaN or infinite"),
        ("1.25", "1e99", "row 3: 't3_alpha' is empty, NaN or infinite"),
        ("1.25", "high", "row 3: 't3_alpha' is 'high', not a number"),
        ("1.25", "1,25", "row 3: has more cells"),
        ("1.25", '"1,250"', r"points \(row 2\) and commas \(row 3\)"),
        ("15,16", "15", "row 6: 'cz_theta' is empty"),
        ("s2,", "S010,", "row 6: the subject 'S010' looks like 's10' in row 2"),
        ("s2,", "s１0,", "row 6: the subject 's１0' looks like 's10'"),
        ("s2,", "\x1b[2Js2,", "row 6: 'subject' has a line break, a control character"),
        ("Cz_theta", "Cz_tehta", "every channel needs the same bands"),
        ("Cz_alpha", "T7_alpha", "'t3_alpha' and 't7_alpha' mean the same"),
        ("T3_alpha,T3_theta,Cz_alpha,Cz_theta", "alpha_T3,theta_T3,alpha_Cz,theta_Cz", "<band>_<channel>"),
        ("label", "lable", "none named 'label'"),
        ("label", "trial", "none named 'clip'"),
        ("subject", "person", "found no header"),
        (CLEAN, "", "found no header"),
        (CLEAN, CLEAN.split("\n")[0], "no rows"),
    ],
)
def test_a_fault_is_named(read, old, new, message):
    with pytest.raises(InputError, match=message):
        read(CLEAN.replace(old, new))


def test_other_encodings_and_raw_eeg_are_refused(read):
    with pytest.raises(InputError, match="CSV UTF-8"):
        read(CLEAN.encode("utf-16"))
    with pytest.raises(InputError, match="needs raw EEG"):
        read(CLEAN, signal="raw")


def test_a_null_in_parquet_is_named(read):
    with pytest.raises(InputError, match="row 2: 'o1_alpha' is empty"):
        read(pd.DataFrame({"subject": [1, 1], "label": ["a", "b"], "O1_alpha": [1, None]}))


def test_a_clip_has_one_label(read):
    with pytest.raises(InputError, match="row 3: clip 1 is labelled 'b' here, but 'a' in row 2"):
        read("subject,clip,label,O1_alpha\n1,1,a,1\n1,1,b,2")


FEATURES = ["Fp1_alpha", "Fp1_beta", "Cz_alpha", "Cz_beta"]


def frame_of(names, **extra):
    frame = pd.DataFrame(np.arange(24.0).reshape(6, 4) / 4, columns=names)
    return frame.assign(subject="sé1", label=["a", "a", "a", "b", "b", "a"], **extra)


@pytest.mark.parametrize("form", ["csv", "parquet", "xlsx"])
@pytest.mark.parametrize(
    ("names", "extra", "channels", "bands"),
    [
        (FEATURES, {"age_years": 30, "start_time": 1.5, "comment": "fine"}, "FP1 CZ", "alpha beta"),
        (["Fp1 alpha", "Fp1.beta", "Cz-alpha", "Cz beta"], {"age": 30}, "FP1 CZ", "alpha beta"),
        (["Fp1_theta", "Fp1_low_beta", "Cz_theta", "Cz_low_beta"], {}, "FP1 CZ", "theta low_beta"),
        (["EEG_T3_alpha", "EEG_T3_beta", "EEG_Cz_alpha", "EEG_Cz_beta"], {"EOG_alpha": 1}, "T7 CZ", "alpha beta"),
        (["Fp1_mean", "Fp2_mean", "Cz_mean", "Pz_mean"], {"rating_mean": 1}, "FP1 FP2 CZ PZ", "mean"),
        (["left_mean", "left_sd", "right_mean", "right_sd"], {"age_years": 30}, "LEFT RIGHT", "mean sd"),
        (["f1", "f2", "mean_power", "entropy"], {"index": range(6)}, "F1 F2 MEAN_POWER ENTROPY", "value"),
    ],
)
def test_features_are_told_from_other_columns(tmp_path, form, names, extra, channels, bands):
    frame, path = frame_of(names, **extra), tmp_path / f"table.{form}"
    {"csv": frame.to_csv, "parquet": frame.to_parquet, "xlsx": frame.to_excel}[form](path, index=False)
    corpus = load(FeatureTable(features=path))
    assert (corpus.channels, corpus.bands) == (tuple(channels.split()), tuple(bands.split()))
    assert corpus.x.reshape(6, 4).tolist() == frame[names].to_numpy().tolist()
    assert all(name.lower() in corpus.notes[-1] for name in extra)
    (new,) = read_unlabelled_table(path, corpus.channels)
    np.testing.assert_array_equal(new.x, corpus.x)


def test_other_columns_of_a_plain_table_are_named_with_ignore(read):
    frame = frame_of(["f1", "f2", "f3", "f4"], Age=30, trial=1, sex="f")
    assert read(frame, {"ignore": ["age", "trial", "sex"]}).x.shape == (6, 4, 1)
    for ignore, message in (["age", "trial"], "'sex'.*'ignore'"), (["agee"], "no column 'agee'.*Did you mean 'age'"):
        with pytest.raises(InputError, match=message):
            read(frame.to_csv(), {"ignore": ignore})


def test_a_workbooks_table_may_lie_on_any_sheet_below_a_title(tmp_path):
    with pd.ExcelWriter(path := tmp_path / "table.xlsx") as book:
        pd.DataFrame({"about": ["a study"]}).to_excel(book, sheet_name="notes")
        frame_of(FEATURES).to_excel(book, sheet_name="data", startrow=3, startcol=1, index=False)
    assert load(FeatureTable(features=path)).x.shape == (6, 2, 2)


def test_sessions_are_numbers_where_all_of_them_are(read):
    assert (
        read(frame_of(FEATURES, session=["ses-02", "2", "02", "1", "01", "1.0"])).session.tolist() == [1] * 3 + [2] * 3
    )
    named = frame_of(FEATURES, session=["pre", "pre", "ses-post", "post", "03", "3"])
    assert read(named).sessions == ["pre", "post", "3"]
    assert read(named, sessions=[3]).session.tolist() == ["3", "3"]
    with pytest.raises(InputError, match="the session 'Pre' looks like 'pre'"):
        read(named.replace("post", "Pre"))


@pytest.mark.parametrize(("rule", "clips"), [("rows", [1, 2, 3, 4, 5, 6]), ("runs", [1, 1, 1, 2, 2, 3])])
def test_clips_can_be_stated_in_place_of_a_column(read, rule, clips):
    corpus = read(frame_of(FEATURES), {"clips": rule})
    assert corpus.clip.tolist() == clips and corpus.clips_known


def test_clips_are_unknown_without_a_column(read):
    assert not read(CLEAN).clips_known and read("subject,clip,label,O1_alpha\n1,1,a,1").clips_known


@pytest.mark.parametrize(("module", "limit"), [(table, "MAX_BYTES"), (features, "MAX_VALUES")])
def test_limits(read, monkeypatch, module, limit):
    monkeypatch.setattr(module, limit, 10)
    with pytest.raises(InputError, match="over"):
        read(CLEAN)


def test_a_new_table_needs_only_features(tmp_path):
    (tmp_path / "new.csv").write_text("label;O1_alpha;O1_theta\n;1,5;2\n;3;4\n")
    (corpus,) = read_unlabelled_table(tmp_path / "new.csv", ("O1",))
    assert corpus.x.tolist() == [[[2, 1.5]], [[4, 3]]] and corpus.classes == []
