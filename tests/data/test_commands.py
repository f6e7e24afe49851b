import json

from typer.testing import CliRunner

from cate_sweep.cli.data import app
from cate_sweep.errors import InputError
from tests.data.files import CUES, noise, raw_of, write_fif


def invoke(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)))


def test_check_shows_what_is_sound_and_names_what_is_not(tmp_path):
    made = invoke("simulate", tmp_path, "--small", "--dataset", "seed-iv", "--dataset", "seed-v")
    assert (made.exit_code, made.stdout) == (0, "")
    next(tmp_path.rglob("3/2_*.mat")).unlink()
    next(tmp_path.rglob("4_123.npz")).write_bytes(b"")
    result = invoke("check", tmp_path)
    assert all(text in result.stdout for text in ("seed-iv", "simulated", "2 lacks session 3", "102 fear"))
    assert isinstance(result.exception, InputError) and "4_123.npz" in str(result.exception)


def test_check_fails_on_a_folder_without_data(tmp_path):
    assert "found none of seed" in str(invoke("check", tmp_path).exception)


def test_check_reads_a_search_space_and_keeps_its_text(tmp_path, demo):
    (tmp_path / "games.csv").write_text("subject,label,O1_alpha\n[/b],[red]:smile:,1\n")
    space = "name: a\ndatasets: {games: {features: games.csv}}\ntasks: [{source: seed-v, target: games}]"
    (tmp_path / "space.yaml").write_text(space)
    result = invoke("check", tmp_path / "space.yaml", "--data", demo)
    assert result.exit_code == 0 and all(text in result.stdout for text in ("seed-v", "[/b]", "[red]:smile:"))
    assert "--data DIR" in str(invoke("check", tmp_path / "space.yaml").exception)


def test_check_finds_built_in_data_where_the_space_says(tmp_path, demo, monkeypatch):
    monkeypatch.setenv("CATE_SWEEP_DATA", str(tmp_path))
    (tmp_path / "space.yaml").write_text(f"name: a\ndata: {demo}\ntasks: [{{source: seed-v, target: seed}}]")
    assert list(json.loads(invoke("check", tmp_path / "space.yaml", "--json").stdout)) == ["seed-v", "seed"]


def test_check_prints_json_of_the_data_as_the_spaces_params_preprocess_it(tmp_path):
    raw = raw_of(noise(4), ["C3", "Cz", "C4", "ECG"], annotations=[*CUES, (7, "BAD_cough", 1), (39.9, "left")])
    write_fif(tmp_path / "a_raw.fif", raw)
    (tmp_path / "r.csv").write_text("file,subject\na_raw.fif,1")
    (tmp_path / "space.yaml").write_text(
        "name: a\ntasks: [{target: mine}]\nparams: {resample: 50, channels: [C4, C3], lr: 1}\n"
        "datasets: {mine: {recordings: r.csv, events: [left, right], clip: [0, 0.4]}}"
    )
    found = json.loads(invoke("check", tmp_path / "space.yaml", "--json").stdout)["mine"]
    expected = {"channels": ["C4", "C3"], "sfreq": 50.0, "subjects": 1, "clips": {"left": 4, "right": 3}}
    assert {key: found[key] for key in expected} == expected
    assert all(word in note for word, note in zip(["ECG", "39.9 s", "marked bad"], found["left_out"], strict=True))
