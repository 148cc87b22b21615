import json

import pytest

from statetrack.dataset_scripts import TraceSettings, build_tokenizer, generate_trace, read_traces
from statetrack.errors import InputError
from statetrack.eval import load_model, score
from statetrack.train import train
from statetrack.train.loop.run import open_run
from statetrack.train.loop.stored_data import StoredData
from support.language_models import tiny_llama
from support.recipes import tiny_recipe

SPELLINGS = [(" ", ""), (" ", "\n"), ("  ", "")]


def write(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return str(path)


def texts(count, length):
    return [generate_trace(TraceSettings(length=length), index=index).text for index in range(count)]


def test_the_held_out_traces_are_a_sample_of_the_whole_file_and_are_not_trained_on(tmp_path):
    file = write(tmp_path / "a.jsonl", 2 * texts(400, 1) + texts(60, 20))
    data = StoredData(tiny_recipe(train_file=file, validation_traces=20))
    held = {trace.text for trace in data.validation}
    assert len(held) == 20 and not held & {trace.text for trace in data.training}
    assert sum(trace.reveals[-1].commands == 20 for trace in data.validation) == 3  # 20 · 60 / 460


def test_a_file_that_alternates_two_answers_has_both_held_out(tmp_path):
    file = write(tmp_path / "a.jsonl", [{"prompt": f"{n} is ", "completion": str(n % 2)} for n in range(100, 900)])
    for validation_file in (None, file):
        data = StoredData(tiny_recipe(train_file=file, validation_file=validation_file, validation_traces=40))
        assert 12 <= sum(trace.values == ["1"] for trace in data.validation) <= 28


def test_validation_is_never_scored_on_just_the_traces_that_fit(tmp_path):
    tiny_llama(max_position_embeddings=32).save_pretrained(tmp_path)
    build_tokenizer().save_pretrained(tmp_path)
    rows = [{"prompt": "a " * size, "completion": "1"} for size in (1, 2, 40)]
    files = {"train_file": write(tmp_path / "a.jsonl", rows[:1]), "validation_file": write(tmp_path / "b.jsonl", rows)}
    with open_run(tiny_recipe(model_name_or_path=str(tmp_path), **files)) as run:
        assert run.validate()["validation"] == {}


def test_a_validation_file_is_sampled_whole_less_its_copies_and_what_training_sees(tmp_path):
    seen, short, long = texts(9, 1), texts(9, 2), texts(9, 5)
    files = write(tmp_path / "a.jsonl", seen), write(tmp_path / "b.jsonl", 5 * seen + 3 * short + long)
    data = StoredData(tiny_recipe(train_file=files[0], validation_file=files[1], validation_traces=4))
    assert [trace.reveals[-1].commands for trace in data.validation] == [2, 2, 5, 5]


@pytest.mark.parametrize("one_file_for_both", [False, True])
def test_no_held_out_row_is_trained_on_under_another_spelling(tmp_path, one_file_for_both):
    rows = [{"prompt": f"key {n}{gap}is", "completion": f" a{end}"} for n in range(100) for gap, end in SPELLINGS]
    file = write(tmp_path / "a.jsonl", rows)
    data = StoredData(tiny_recipe(train_file=file, validation_file=file if one_file_for_both else None))
    held, trained = ({trace.text.split()[1] for trace in part} for part in (data.validation, data.training))
    assert (len(data.validation), len(held), len(trained), held & trained) == (5, 5, 95, set())


def test_too_few_traces_are_not_validated_and_not_called_undertrained(tmp_path, caplog):
    results = train(tiny_recipe(train_file=write(tmp_path / "a.jsonl", texts(19, 2))), tmp_path / "run")
    assert not results["undertrained"] and "not validated" in caplog.text
    assert "not validated" in (tmp_path / "run/README.md").read_text()


def test_completions_are_learnt_with_their_ends(tmp_path):
    rows = [{"prompt": f"{number} ends in", "completion": f" {number % 10}"} for number in range(400)]
    file = write(tmp_path / "a.jsonl", rows)
    recipe = tiny_recipe(train_file=file, max_train_steps=200, loss="reveals", learning_rate=0.02, eval_steps=200)
    results = train(recipe, tmp_path / "run")
    assert results["tests"] == [] and results["validation"] == {"validation": 1}
    scores = score(*load_model(tmp_path / "run"), read_traces(file))
    assert scores["reveal_accuracy"] > 0.99 and scores["notes"] == [] and "chance" not in scores


def test_a_finished_run_notices_that_its_data_has_changed(tmp_path):
    row = {"text": "a b c", "reveal_spans": [[2, 3]]}
    recipe = tiny_recipe(train_file=write(tmp_path / "a.jsonl", [row]), max_train_steps=1)
    results = train(recipe, tmp_path / "run")
    assert train(recipe, tmp_path / "run", resume=True) == results
    write(tmp_path / "a.jsonl", [row | {"reveal_spans": [[4, 5]]}])
    with pytest.raises(InputError, match="data has changed"):
        train(recipe, tmp_path / "run", resume=True)


def test_a_trace_or_a_batch_that_cannot_fit_in_memory_is_refused_first(tmp_path, monkeypatch):
    monkeypatch.setattr("statetrack.train.loop.memory.memory_of", lambda device: 2**25)
    for fields, cause in [
        ({"train_file": write(tmp_path / "a.jsonl", texts(1, 5000))}, "a training trace of"),
        ({"curriculum": [{"length": 5_000_000, "spacing": None}]}, "a training trace of"),
        ({"tokens_per_step": 100_000}, "gradient_accumulation_steps"),
    ]:
        with pytest.raises(InputError, match=cause):
            train(tiny_recipe(**fields), tmp_path / "run")
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("sizes", [{"hidden_size": 700}, {"num_hidden_layers": 16, "num_heads": 16, "head_dim": 64}])
def test_a_model_that_could_be_held_but_not_trained_is_never_built(tmp_path, monkeypatch, sizes):
    monkeypatch.setattr("statetrack.train.loop.memory.memory_of", lambda device: 2**25)
    with pytest.raises(InputError, match=r"^a model of [\d,]+ parameters needs"):
        train(tiny_recipe(model=sizes), tmp_path / "run")
