import re

import pytest

from statetrack.dataset_scripts import TraceSettings, WordSettings, build_corpus, generate_trace
from statetrack.dataset_scripts.draws import rng_for
from statetrack.dataset_scripts.encoding import Encoded, Encoder
from statetrack.dataset_scripts.task import task_of
from statetrack.errors import InputError
from statetrack.eval import load_model, score
from statetrack.train import load_recipe, train
from statetrack.train.loop.steps import IGNORED, collate

SMALL = {"task": "word_problem", "tokens_per_step": 400, "validation_traces": 20, "test_traces": 50}
SMALL |= {"test_lengths": [3], "max_train_steps": 3}


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    folder = tmp_path_factory.mktemp("s3")
    changes = {"max_train_steps": 300, "curriculum": [{"length": 3, "spacing": 1}], "learning_rate": 0.01}
    return folder, train(load_recipe(**SMALL | changes), folder)


@pytest.mark.parametrize("loss", ["next_token", "reveals"])
def test_each_label_is_the_target_of_its_own_symbol(loss):
    rows = [Encoded([1, 5, 6, 0], [(2, 3), (3, 4)], [8, 9]), Encoded([1, 7, 0], [(2, 3)], [4])]
    batch = collate(rows, loss)
    assert batch.inputs.tolist() == [[1, 5, 6], [1, 7, 0]]
    assert batch.targets.tolist() == [[IGNORED, 8, 9], [IGNORED, 4, IGNORED]]


@pytest.mark.parametrize("spacing", [1, None])
@pytest.mark.parametrize("problem", ["S4", "flip_flop", "brackets"])
def test_a_word_is_encoded_as_its_trace_would_be(problem, spacing):
    settings = WordSettings(problem, length=9, spacing=spacing)
    task = task_of(settings)
    encode = Encoder(task.tokenizer(settings, "syntax"))
    assert task.encoded(settings, rng_for(3, "train", 7), encode) == encode(generate_trace(settings, seed=3, index=7))


@pytest.mark.parametrize("labelled", [1, 3])
def test_words_of_one_length_are_collated_as_they_are_beside_a_shorter_one(labelled):
    spans = [(2, 3), (3, 4), (4, 5)][-labelled:]
    words = [Encoded([1, first, 6, 7, 0], spans, [8, 9, first][-labelled:]) for first in (2, 3)]
    mixed = collate([*words, Encoded([1, 7, 0], [(2, 3)], [4])], "reveals")
    for part, expected in zip(collate(words, "reveals"), mixed, strict=True):
        assert (part.tolist(), part.dtype) == (expected[:2].tolist(), expected.dtype)


def test_reveals_are_numbered_through_the_batch_and_a_shared_token_is_the_later_ones():
    rows = [Encoded([1] * 7, [(1, 3), (2, 4), (6, 7)]), Encoded([1] * 4, [(2, 3)])]
    batch = collate(rows, "reveals")
    assert batch.reveal.tolist() == [[1, 2, 2, 0, 0, 3], [0, 4, 0, 0, 0, 0]]
    assert (batch.targets != IGNORED).tolist() == [[1, 1, 1, 1, 0, 1], [0, 1, 1, 0, 0, 0]]


def test_a_model_learns_products_and_its_card_runs(s3, capsys):
    folder, results = s3
    assert results["tests"][0]["reveal_accuracy"] == 1 and results["tests"][0]["chance"] == pytest.approx(1 / 6)
    snippet = re.search("```python\n(.*?)```", (folder / "README.md").read_text(), re.DOTALL)[1]
    exec(re.sub("(?m)^name = .*", f"name = {str(folder)!r}", snippet), {})
    assert capsys.readouterr().out.strip() == results["example"]["value"]


def test_a_csv_is_scored_and_one_of_another_group_is_refused(s3, tmp_path, cli):
    (tmp_path / "a.csv").write_text("seed,input,target\n0,1 2 3,1 4 0\n")
    scores = cli("eval", s3[0], tmp_path / "a.csv", "--json").json
    assert (scores["reveals"], scores["reveal_accuracy"], scores["shortcut_accuracy"]) == (3, 1, pytest.approx(1 / 3))
    (tmp_path / "a.csv").write_text("seed,input,target\n0,1 2 3,1 3 0\n")
    for flags in ([], ["--raw"]):
        assert "line 2 is not a word of S3" in cli("eval", s3[0], tmp_path / "a.csv", *flags).err
    assert "no uncertainty" in cli("belief", tmp_path / "a.csv").err


def test_words_and_transcripts_need_their_own_models(s3):
    model, tokenizer = load_model(s3[0])
    with pytest.raises(InputError, match="is a transcript"):
        score(model, tokenizer, [generate_trace(TraceSettings())])
    model.config.trained_on = None
    with pytest.raises(InputError, match="is a word problem"):
        score(model, tokenizer, [generate_trace(WordSettings("S3"))])


@pytest.mark.parametrize("problem", ["D4", "arithmetic"])
def test_training_on_a_csv(tmp_path, problem):
    build_corpus(tmp_path / "corpus", [WordSettings(problem, 5)], train_traces=40, test_traces=1, csv=True)
    file = str(tmp_path / "corpus" / problem.lower() / "train.csv")
    results = train(load_recipe(**SMALL, problem=problem, train_file=file), tmp_path / "run")
    assert results["trained_on"]["problem"] == problem and results["longest"] == 5 and results["validation"]
    with pytest.raises(InputError, match="not a word of S3"):
        train(load_recipe(**SMALL, train_file=file), tmp_path / "other")
    with pytest.raises(InputError, match="pass --task word_problem"):
        train(load_recipe(train_file=file), tmp_path / "other")


@pytest.mark.parametrize("stored", [False, True])
def test_a_model_of_generators_is_tested_on_them_and_warns_of_other_elements(tmp_path, stored):
    build_corpus(tmp_path / "corpus", [WordSettings("S4", 5, generators=True)], train_traces=9, test_traces=1)
    data = {"dataset_name": str(tmp_path / "corpus")} if stored else {"generators": True}
    assert train(load_recipe(**SMALL, problem="S4", **data), tmp_path / "run")["tests"][0]["config"] == "s4-generators"
    for generators in (False, True):
        notes = score(*load_model(tmp_path / "run"), [generate_trace(WordSettings("S4", generators=generators))])[
            "notes"
        ]
        assert bool(notes) != generators


def test_a_model_of_words_cannot_be_fine_tuned_on_transcripts(s3, tmp_path):
    with pytest.raises(InputError, match="cannot read a transcript"):
        train(load_recipe(model_name_or_path=str(s3[0])), tmp_path)
