import pytest

from cate_sweep.space import load_space, yaml_text

TEXT = """\
name: x
tasks: [{source: a, target: b, classes: [no, yes]}]
subjects: [01, 010, 7]
params: {lr: 1e-3, epochs: 20}
studies: {kept: {lr: [1, 2]}, dropped: {lr: 3}}
demo: {params: {epochs: 2, d_model: 8}, studies: {dropped: null}}
"""


def load(tmp_path, text=TEXT, encoding="utf-8", **options):
    (path := tmp_path / "space.yaml").write_bytes(text.encode(encoding))
    return load_space(path, **options)


def test_values_are_read_as_they_are_meant(tmp_path):
    space = load(tmp_path)
    assert (space.params["lr"], space.tasks[0].classes, space.subjects) == (0.001, ["no", "yes"], ["01", "010", "7"])
    assert (space.protocol, space.method, space.seeds) == ("cross-corpus", ["cate"], [0])


def test_the_demo_block_shrinks_and_set_wins_over_it(tmp_path):
    space = load(tmp_path, demo=True, overrides=["params.epochs=5", "tasks.0.classes=[p, q]"])
    assert space.params == {"lr": 0.001, "epochs": 5, "d_model": 8}
    assert list(space.studies) == ["kept"] and space.tasks[0].classes == ["p", "q"]


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (TEXT.replace("\n", "\r\n"), "utf-8"),
        (TEXT, "utf-8-sig"),
        (TEXT, "utf-16"),
        (f"# é\n\n---\n{TEXT}\n\n", "utf-8"),
    ],
)
def test_a_file_saved_another_way_is_the_same_space(tmp_path, text, encoding):
    assert load(tmp_path, text, encoding) == load(tmp_path)


def test_a_written_space_loads_as_itself(tmp_path):
    space = load(tmp_path, overrides={"tasks.0.name": "1e3", "params.lr": 1e-5, "datasets.a.features": "a.csv"})
    assert load(tmp_path, yaml_text.dump(space.document())) == space
    assert space.datasets["a"].features == tmp_path / "a.csv"
