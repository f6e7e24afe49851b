from typer.testing import CliRunner

from cate_sweep.cli.data import app
from cate_sweep.errors import InputError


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
