import json

import pytest

from statetrack.dataset_scripts import Automaton, load_automaton, random_automaton
from statetrack.dataset_scripts.tasks.transcripts.automata import ABSORBING, parse_automaton
from statetrack.errors import InputError

FIELDS = json.loads(ABSORBING.json)
YAML = """
start: [1/2, 5e-1, 0]
observations: {u: [0, 0, 1]}
moves:
  x: [[0.25, 1/4, 0], [.25, "1 / 4", 0], [0.5, 0.5, 1]]
"""


@pytest.mark.parametrize("text", [YAML, ABSORBING.json, json.dumps(FIELDS, indent="\t")])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_however_it_is_saved(tmp_path, text, encoding):
    (tmp_path / "mine").write_text(text, encoding=encoding, newline="\r\n")
    assert load_automaton(tmp_path / "mine") == ABSORBING == load_automaton("absorbing")


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        (
            {"moves": {"x": [[1, 0.25, 0], [0, 0.25, 0], [0, 0.4, 1]]}},
            r"column 1 of the move 'x' .* sums to 0\.9, not 1",
        ),
        ({"moves": {"x": [[1.5, 0, 0], [-0.5, 1, 0], [0, 0, 1]]}}, "column 0 .* holds 1.5, which is not a probability"),
        ({"moves": {"x": [[1, 1, 1], [0, 0], [0, 0, 0]]}}, "row 1 of the move 'x' must be a list of 3"),
        ({"moves": {"x": [[1, 1, 1]]}}, "must be a list of 3 rows"),
        ({"moves": {}}, "moves must be a mapping"),
        ({"start": [0.5, 0.4, 0]}, "start sums to 0.9"),
        ({"start": ["1/0", 0, 0]}, "not a probability"),
        ({"start": [True, 0, 0]}, "not a probability"),
        ({"start": [1] + [0] * 256}, "1 to 256"),
        ({"observations": {"u": [0, 1]}}, "list of 3 labels"),
        ({"observations": {"u": [0, 1, True]}}, "the label True"),
        ({"observations": {"u": [0, 1, "two\nlines"]}}, "the label"),
        ({"observations": {"step": [0, 0, 1]}}, "other than step"),
        ({"observation": {}}, "did you mean observations"),
    ],
)
def test_a_bad_file_is_refused_by_cause(tmp_path, changes, cause):
    (tmp_path / "mine.json").write_text(json.dumps(FIELDS | changes))
    with pytest.raises(InputError, match=f"mine.json: .*{cause}"):
        load_automaton(tmp_path / "mine.json")


def test_too_many_values_are_refused_without_parsing_them(tmp_path, monkeypatch):
    monkeypatch.setattr("statetrack.settings.yaml_files.YAML", None)
    (tmp_path / "mine.json").write_text(json.dumps(FIELDS | {"moves": {"x": [[0] * 1024] * 1024}}))
    with pytest.raises(InputError, match="limit of 1,000,000 values"):
        load_automaton(tmp_path / "mine.json")


def test_what_is_no_automaton():
    with pytest.raises(InputError, match="not a file, a seed"):
        load_automaton("missing.json")
    with pytest.raises(InputError, match="put it in quotes"):
        parse_automaton(YAML.replace("x:", "true:"))


@pytest.mark.parametrize("states", [2, 5, 8])
def test_a_seed_gives_one_automaton_whose_observations_tell_the_state(states):
    automaton = random_automaton(3, states=states)
    assert automaton == random_automaton(3, states=states) == parse_automaton(automaton.json)
    assert automaton != random_automaton(4, states=states)
    assert len(set(zip(*automaton.observations.values(), strict=True))) == states
    assert load_automaton("3") == load_automaton(3) == random_automaton(3)


def test_probabilities_may_be_written_as_text():
    assert Automaton(["0.25", "3 / 4"], {"x": [[1, 0], [0, 1]]}, {"u": [0, 1]}).start == [0.25, 0.75]
