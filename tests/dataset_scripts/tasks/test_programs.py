"""Every generated program is replayed in CPython."""

import doctest
import itertools
import re
import statistics

import pytest

from statetrack import Answer, TaskInfo, check_task, register_task
from statetrack.dataset_scripts import build_corpus, build_tokenizer, read_traces, stream_traces
from statetrack.dataset_scripts.baselines import Baselines
from statetrack.dataset_scripts.task import find_task
from statetrack.dataset_scripts.tasks.programs.constructs import CONSTRUCTS
from statetrack.errors import InputError

OLMO = ("olmo_tracking", "olmo_recall", "olmo_state_recall")
constructs = pytest.mark.parametrize("construct", CONSTRUCTS)


def take(count, task="programs", **settings):
    return list(itertools.islice(stream_traces(find_task(task).Settings(**settings)), count))


def doctest_failures(text):
    test = doctest.DocTestParser().get_doctest(text, {}, "trace", None, 0)
    failed, attempted = doctest.DocTestRunner().run(test, out=lambda _: None)
    assert attempted == text.count(">>> ")
    return failed


def with_wrong_answer(trace):
    reveal = trace.reveals[-1]
    return trace.text[: reveal.start] + str(int(reveal.value) + 1) + trace.text[reveal.end :]


@constructs
@pytest.mark.parametrize("reveal", ["print", "assert"])
def test_a_program_is_a_doctest_that_passes(construct, reveal):
    for length, spacing in ((0, None), (1, None), (30, 1), (90, 8)):
        for trace in take(5, construct=construct, reveal=reveal, length=length, spacing=spacing):
            assert doctest_failures(trace.text) == 0 and doctest_failures(with_wrong_answer(trace)) == 1
            assert len(trace.reveals) == (-(-length // spacing) if spacing else 1)


def statements(trace):
    return [example.source for example in doctest.DocTestParser().get_examples(trace.text)]


def printed(sources):
    """Returns the value that the last statement prints."""
    shown = []
    exec("".join(sources), {"print": shown.append, "t": 0})
    return str(shown[-1])


@constructs
def test_an_answer_depends_on_the_early_steps_of_a_long_chain(construct):
    """Leaving out the first eighth of the steps, and running the rest faithfully, is little better than guessing."""
    opening, hits = len(statements(take(1, construct=construct, length=0)[0])) - 1, []
    for trace in take(150, construct=construct, length=256, spacing=None):
        every = statements(trace)
        hits.append(printed(every[:opening] + every[opening + len(every) // 8 :]) == trace.values[0])
    assert statistics.mean(hits) < 0.4


@constructs
def test_the_shortcut_falls_to_chance(construct):
    def figures(length):
        baselines = Baselines()
        for trace in take(400, construct=construct, length=length, spacing=None):
            baselines.add(trace)
        return baselines.figures()

    assert figures(1)["shortcut_accuracy"] == 1  # the latest step is then the only one
    long = figures(64)
    assert long["shortcut_accuracy"] < long["chance"] + 0.07


def test_the_shortcut_is_as_good_as_following_the_last_copy():
    baselines, hits = Baselines(), []
    for trace in take(300, construct="copies", length=6, spacing=None):
        baselines.add(trace)
        every = statements(trace)
        last = [line for line in every[7:] if line.startswith(f"{every[-1][len('print(')]} = ")][-1]
        hits.append(printed([*every[:7], last, every[-1]]) == trace.values[0])
    assert baselines.figures()["shortcut_accuracy"] == statistics.mean(hits) > 0.4


@pytest.mark.parametrize("task", OLMO)
def test_olmos_traces_run(task):
    for length, spacing in ((0, None), (1, None), (20, 1), (128, 16), (128, None)):
        for trace in take(5, task, length=length, spacing=spacing):
            exec(trace.text, {})
            assert [line.rpartition(" == ")[2] for line in trace.text.splitlines() if "assert" in line] == trace.values
            with pytest.raises(AssertionError):
                exec(with_wrong_answer(trace), {})


def test_olmos_syntax():
    swaps = r"(?:([a-e]), ([a-e]) = \2, \1\n){4}"
    bits = r"bits = \[[01], [01], [01], [01]\]\n"
    forms = (
        rf"a, b, c, d, e = range\(5\)\n{swaps}assert [a-e] == [0-4]\n",
        rf"{bits}assert bits\[[0-3]\] == [01]\n",
        rf"{bits}a, b, c, d, e = [0-3](?:, [0-3]){{4}}\n{swaps}assert bits\[[a-e]\] == [01]\n",
    )
    for task, form in zip(OLMO, forms, strict=True):
        assert all(re.fullmatch(form, trace.text) for trace in take(20, task, length=4, spacing=None))


def test_recall_alone_is_a_strong_shortcut_in_state_based_recall():
    """The majority of five fair bits agrees with one of them 11 times in 16."""
    baselines = Baselines()
    for trace in take(2000, "olmo_state_recall", length=128, spacing=None):
        baselines.add(trace)
    assert baselines.figures() == {"chance": 0.5, "shortcut_accuracy": pytest.approx(11 / 16, abs=0.03)}


@pytest.mark.parametrize("task", ["programs", *OLMO])
def test_the_task_is_sound_and_its_tokenizer_reads_it_back(task):
    assert check_task(task)
    tokenizer, (trace,) = build_tokenizer("code"), take(1, task, length=128)
    assert tokenizer.decode(tokenizer(trace.text, add_special_tokens=False).input_ids) == trace.text
    with pytest.raises(InputError, match="must be new"):
        register_task(task)


def test_the_corpus_has_every_config_and_its_card_the_baselines_of_its_rows(cli, tmp_path):
    run = cli("data", "programs", "--output_dir", tmp_path, "--train_traces", 2, "--test_traces", 5, "--json")
    assert list(run.json["configs"]) == list(CONSTRUCTS)
    card = (tmp_path / "README.md").read_text()
    for config in CONSTRUCTS:
        assert {"train", "test", "test_blind_1", "test_blind_512"} <= run.json["configs"][config]["splits"].keys()
        baselines = Baselines()
        for trace in read_traces(tmp_path, config=config, split="test_blind_2"):
            baselines.add(trace)
            assert doctest_failures(trace.text) == 0
        assert "| {} | `test_blind_2` | {:.3f} | {:.3f} |".format(config, *baselines.figures().values()) in card


@pytest.mark.parametrize(
    ("setting", "first", "count"), [("construct=loops", "loops", 1), ("reveal=assert", "programs-reveal-assert", 8)]
)
def test_task_settings_choose_configs(cli, tmp_path, setting, first, count):
    sizes = ("--train_traces", 1, "--test_traces", 1)
    configs = cli("data", "programs", "--output_dir", tmp_path, "--task_settings", setting, *sizes, "--json").json
    assert (next(iter(configs["configs"])), len(configs["configs"])) == (first, count)


def test_an_unknown_construct_is_named(cli, tmp_path):
    refused = cli("data", "programs", "--task_settings", "construct=loop", "--output_dir", tmp_path / "new")
    assert "did you mean loops?" in refused.err and not (tmp_path / "new").exists()


def test_a_users_task_has_the_same_means(tmp_path):
    info = TaskInfo(
        title="Echo", description="It *repeats*.", configs={"one": {"n": 1}, "two": {"n": 2}}, blind_lengths=[3]
    )

    @register_task("echo", info, n=1)
    def echo(rng, length, spacing, n):
        value = rng.randrange(1000)
        yield from (f"{value} " * n * length, Answer(value, shortcuts=[0, value]), "\n")

    manifest = build_corpus(tmp_path, find_task("echo").configs(), train_traces=1, test_traces=9)
    assert manifest["configs"]["two"]["splits"]["test_blind_3"]["baselines"] == {"shortcut_accuracy": 1}
    assert "# Echo\n\nIt *repeats*." in (tmp_path / "README.md").read_text()
    with pytest.raises(InputError, match="'m' is not a setting"):
        register_task("echo", TaskInfo(configs={"one": {"m": 1}}), n=1)(echo)
