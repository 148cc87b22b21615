"""A stand-in server that is right, and then each way in which a server can be otherwise."""

import itertools
import json
import threading
from dataclasses import replace
from pathlib import Path

import pytest

from statetrack.dataset_scripts import TraceSettings, WordSettings, build_tokenizer, generate_trace, read_traces
from statetrack.errors import InputError, StateTrackError
from statetrack.eval import Server, score, sweep_lengths
from support.server import asked, completion, mock_server, right, solved

BLIND = [generate_trace(TraceSettings(length=4, spacing=None), index=index) for index in range(6)]
DENSE = generate_trace(TraceSettings(length=6, spacing=2))
KEY = "sk-a/secret-0123456789"


def lines(path):
    return list(map(json.loads, Path(path).read_text().splitlines()))


def failing_after(count, failure=(500, "down")):
    calls = itertools.count()
    return lambda body: right(body) if next(calls) < count else failure


@pytest.mark.parametrize(
    ("flags", "path"),
    [
        ([], "/v1/completions"),
        (["--num_fewshot", 2], "/v1/completions"),
        (["--generate", "--num_fewshot", 2], "/v1/chat/completions"),
        (["--generate", "--api", "completions"], "/v1/completions"),
    ],
)
def test_a_server_that_is_right_scores_1(cli, mock, flags, path):
    traces = [generate_trace(TraceSettings(length=4, spacing=2), index=index) for index in range(8)]
    Path("data.jsonl").write_text("".join(json.dumps({"text": trace.text}) + "\n" for trace in traces))
    result = cli("eval", "name", "data.jsonl", "--base_url", mock.url, *flags, "--predictions", "p.jsonl", "--json")
    assert (result.json["reveal_accuracy"], result.json["reveals"], result.json["chance"]) == (
        1,
        16,
        pytest.approx(0.2),
    )
    assert "log_loss" not in result.json
    assert {(each.path, each.body["model"], each.body["temperature"]) for each in mock.requests} == {(path, "name", 0)}
    assert [each["predicted"] for each in lines("p.jsonl")] == [value for trace in traces for value in trace.values]


def test_each_request_stops_before_its_own_answer(mock):
    score(Server("name", mock.url, concurrency=1), None, [DENSE], generate=True)
    shown = [asked(each.body).split("\n\n")[1] for each in mock.requests]
    assert shown == [DENSE.text[: reveal.start] + "___" for reveal in DENSE.reveals]


def test_a_word_is_shown_up_to_its_symbol_with_its_rules_and_no_target(mock):
    def parity(body):
        symbols = asked(body).partition("Symbols: ")[2].partition("\n")[0]
        return completion(body, f"Answer: {symbols.count('1') % 2}")

    mock.reply = parity
    word = generate_trace(WordSettings("parity", length=9))
    assert score(Server("name", mock.url), None, [word], generate=True)["reveal_accuracy"] == 1
    assert all("modulo 2" in asked(each.body) for each in mock.requests)
    with pytest.raises(InputError, match="no named problem"):
        score(Server("name", mock.url), None, [replace(word, problem=None)], generate=True)


def test_a_conversation_keeps_its_turns(mock):
    turns = [("system", "Be brief."), ("user", "x = 2. x?"), ("assistant", "2"), ("user", "x += 5. x?")]
    messages = [{"role": role, "content": content} for role, content in [*turns, ("assistant", "7")]]
    Path("chat.jsonl").write_text(json.dumps({"messages": messages}))
    mock.reply = lambda body: completion(body, "Answer: x = 7")
    scores = score(Server("name", mock.url, concurrency=1), None, read_traces("chat.jsonl"), generate=True)
    *earlier, last = mock.requests[1].body["messages"]
    assert earlier == messages[:3] and last["content"].startswith("x += 5. x?\n\n") and "7" not in last["content"]
    assert scores["outcomes"] == {"right": 1, "wrong": 1, "unreadable": 0, "cut_off": 0}


def test_a_space_stays_in_the_prompt_if_it_is_a_token_of_its_own(mock):
    assert "--tokenizer" in score(Server("name", mock.url), None, BLIND[:1])["notes"][0]
    assert not score(Server("name", mock.url), build_tokenizer(), BLIND[:1])["notes"]
    before = BLIND[0].text[: BLIND[0].reveals[0].start]
    assert [asked(each.body) for each in mock.requests] == [before.removesuffix(" "), before]


@pytest.mark.parametrize("text", [" {}1\n", " {}.5", "\n{}", ""])
def test_a_continuation_must_be_the_value_and_end_there(mock, text):
    mock.reply = lambda body: completion(body, text.format(solved(body)))
    assert score(Server("name", mock.url), None, BLIND)["reveal_accuracy"] == 0


def test_outcomes_are_counted_apart(mock):
    replies = iter(
        [
            lambda body: completion(body, f"Answer: {solved(body)}", reasoning_content="Answer: 77", tokens=10),
            lambda body: completion(body, [{"type": "thinking"}, {"type": "text", "text": solved(body)}], tokens=20),
            lambda body: completion(body, "Answer: 77", tokens=30),
            lambda body: completion(body, None, reasoning=f"Answer: {solved(body)}", tokens=40),
            lambda body: completion(body, f"Answer: {solved(body)}", "length", tokens=50),
            lambda body: completion(body, None, "length", tokens=60),
        ]
    )
    mock.reply = lambda body: next(replies)(body)
    server = Server("name", mock.url, concurrency=1)
    scores = score(server, None, BLIND, generate=True, show_wrong=9, predictions="p.jsonl")
    assert scores["outcomes"] == {"right": 2, "wrong": 1, "unreadable": 1, "cut_off": 2}
    assert (scores["reveal_accuracy"], scores["answers_in_play"], scores["tokens_per_reveal"]) == (2 / 6, 2 / 6, 35)
    assert [each["predicted"] for each in scores["wrong"]] == ["77"] and len(scores["notes"]) == 2
    written = lines("p.jsonl")
    assert [each["predicted"] for each in written[2:]] == ["77", None, None, None]
    assert written[0]["reasoning"] == "Answer: 77" and written[4]["outcome"] == "cut_off"


@pytest.mark.parametrize("reason", ["model_length", "max_tokens"])
def test_a_server_may_have_another_word_for_cut_off(mock, reason):
    mock.reply = lambda body: completion(body, f"Answer: {solved(body)}", reason)
    assert score(Server("name", mock.url), None, BLIND[:1], generate=True)["outcomes"]["cut_off"] == 1


def test_tokens_are_reported_against_length_if_the_server_counts_them(cli, mock):
    mock.reply = lambda body: completion(body, f"Answer: {solved(body)}", tokens=asked(body).count(">>>"))
    result = cli("eval", "name", "--base_url", mock.url, "--generate", "--lengths", 1, 30, "--test_traces", 3)
    header, _, *rows = [line.split("|") for line in result.out.splitlines()[:4]]
    assert [row[-2].strip() for row in [header, *rows]] == ["tokens", "7", "36"] and Path("sweep.png").exists()
    mock.reply = lambda body: completion(body, "Answer: 1", tokens=None)
    assert (
        "tokens_per_reveal"
        not in sweep_lengths(Server("name", mock.url), None, [1], traces=2, generate=True)["tests"][0]
    )


def test_requests_run_together_and_replies_find_their_traces(mock):
    together = threading.Barrier(3, timeout=20)

    def reply(body):
        together.wait()
        return right(body)

    mock.reply = reply
    assert score(Server("name", mock.url, concurrency=3, retries=0), None, BLIND * 2)["reveal_accuracy"] == 1
    assert len(mock.requests) == len(BLIND)


@pytest.mark.parametrize("temperature", [0.6, None])
def test_equal_traces_get_a_sample_each(mock, temperature):
    server = Server("name", mock.url, request_settings={"temperature": temperature}, replies_dir="kept")
    samples = iter([BLIND[0].values[0], "x", "x", "x"])
    mock.reply = lambda body: completion(body, f"Answer: {next(samples)}")
    assert [score(server, None, BLIND[:1] * 4, generate=True)["reveal_accuracy"] for _ in range(2)] == [0.25, 0.25]
    assert len(mock.requests) == 4


def test_throttling_and_faults_are_tried_again(mock):
    faults = [(429, "slow down"), (500, "oops"), (503, "busy"), (None, None)]
    mock.reply = lambda body: faults.pop() if faults else right(body)
    assert score(Server("name", mock.url), None, BLIND)["reveal_accuracy"] == 1
    assert len(mock.requests) == len(BLIND) + 4


@pytest.mark.parametrize(
    ("failure", "cause"),
    [
        ((500, "down"), "status 500: down"),
        ((400, {"error": {"message": "too long"}}), "too long"),
        ((404, "no"), "--generate"),
        ((401, "no"), "--api_key_env"),
        ((200, "<html>"), "other than a completion"),
        ((200, {"error": "overloaded"}), "other than a completion"),
        ((200, {"choices": []}), "other than a completion"),
        ((200, {"choices": [{}]}), "gave up"),
        ((200, {"choices": [{"text": "", "finish_reason": "abort"}]}), "gave up"),
        ((200, {"choices": [{"text": " 1", "finish_reason": "insufficient_system_resource"}]}), "gave up"),
    ],
)
def test_a_failure_gives_no_score_and_the_next_run_pays_only_for_the_rest(mock, failure, cause, caplog):
    server = Server("name", mock.url, retries=1, concurrency=2)
    mock.reply = failing_after(4, failure)
    with pytest.raises(StateTrackError, match=cause):
        score(server, None, BLIND, predictions="p.jsonl")
    assert [each.name for each in Path().iterdir()] == ["cache"]
    mock.reply = right
    mock.requests.clear()
    assert score(server, None, BLIND, predictions="p.jsonl")["reveal_accuracy"] == 1
    assert len(mock.requests) == 2 and "earlier run, under the same name: 4" in caplog.text


def test_an_interrupted_sweep_resumes(mock, monkeypatch):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("statetrack.eval.sweep.plot_sweep", interrupt)
        sweep_lengths(Server("name", mock.url), None, [1, 2], traces=3, output_file="plot.png")
    sweep = sweep_lengths(Server("name", mock.url), None, [1, 2, 3], traces=3)
    assert len(mock.requests) == 9 and [test["reveal_accuracy"] for test in sweep["tests"]] == [1, 1, 1]


def test_a_saved_reply_serves_only_the_same_request(mock):
    server = Server("name", mock.url, replies_dir="kept")

    def requests(server, **options):
        mock.requests.clear()
        score(server, None, BLIND[:1], **{"generate": True} | options)
        return len(mock.requests)

    assert [requests(server), requests(replace(server, concurrency=2))] == [1, 0]
    assert requests(server, max_new_tokens=9) == requests(server, generate=False) == 1
    for change in ({"name": "other"}, {"base_url": mock.url + "2"}, {"request_settings": {"temperature": 1}}):
        assert requests(replace(server, **change)) == 1
    Path("name").mkdir()
    Path("name/model.safetensors").touch()
    assert requests(server) == 1


def test_other_weights_under_the_same_name_are_asked_anew(mock):
    server = Server("name", mock.url, retries=0)
    assert score(server, None, BLIND)["reveal_accuracy"] == 1
    mock.reply = lambda body: completion(body, " x")
    assert score(server, None, BLIND)["reveal_accuracy"] == 0

    mock.reply = failing_after(3)
    with pytest.raises(StateTrackError):
        score(server, None, BLIND)
    mock.reply = lambda body: completion(body, " x", model="another")
    with pytest.raises(StateTrackError, match="another model"):
        score(server, None, BLIND)


def test_request_settings_add_and_remove_fields(cli, mock):
    settings = ["temperature=null", "max_completion_tokens=9", "chat_template_kwargs={enable_thinking: false}"]
    Path("trace.txt").write_text(BLIND[0].text)
    cli("eval", "name", "trace.txt", "--base_url", mock.url, "--generate", "--request_settings", *settings)
    (request,) = mock.requests
    del request.body["messages"]
    assert request.body == {
        "model": "name",
        "max_completion_tokens": 9,
        "chat_template_kwargs": {"enable_thinking": False},
    }


def test_nothing_of_the_environment_is_sent_but_the_named_key(mock, monkeypatch):
    with mock_server() as other:
        for name in ("API_KEY", "ADMIN_KEY", "ORG_ID", "PROJECT_ID"):
            monkeypatch.setenv(f"OPENAI_{name}", "ambient")
        monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "Authorization: ambient\nX-Key: ambient\nUser-Agent: ambient")
        monkeypatch.setenv("OPENAI_BASE_URL", other.url)
        monkeypatch.setenv("MINE", f"{KEY}\n")
        score(Server("name", mock.url), None, BLIND[:1])
        score(Server("name", mock.url, "MINE"), None, BLIND[:1])
        assert [each.headers.get("Authorization") for each in mock.requests] == [None, f"Bearer {KEY}"]
        assert "ambient" not in str(mock.requests)

        mock.reply = lambda body: (307, "", {"Location": f"{other.url}/completions"})
        with pytest.raises(StateTrackError, match="307"):
            score(Server("name", mock.url, "MINE"), None, BLIND[:1])
        assert not other.requests


@pytest.mark.parametrize("status", [200, 400, 401])
def test_a_key_that_the_server_echoes_is_never_written(cli, mock, monkeypatch, status):
    monkeypatch.setenv("MINE", KEY)
    mock.reply = lambda body: (status, completion(body, f"You sent {KEY}.")[1])
    Path("trace.txt").write_text(DENSE.text)
    flags = ["--api_key_env", "MINE", "--replies_dir", "kept", "--predictions", "p.jsonl", "--generate", "--json"]
    result = cli("eval", "name", "trace.txt", "--base_url", mock.url, *flags)
    assert result.status == (status != 200)
    assert "secret" not in result.out + result.err + "".join(file.read_text() for file in Path().rglob("*.json*"))


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--base_url", "http://me:secret@HOST/v1"], "no user, password or query"),
        (["--base_url", "http://HOST/v1?key=secret"], "no user, password or query"),
        (["--base_url", "HOST"], "must be like"),
        (["--base_url", "http://HOST/v1", "--api_key_env", KEY], "name of an environment variable"),
        (["--base_url", "http://HOST/v1", "--api_key_env", "BROKEN"], "on one line"),
        (["--base_url", "http://HOST/v1", "--choices"], "likelihoods"),
        (["--base_url", "http://HOST/v1", "--request_settings", "n=2"], "none of"),
        (["--base_url", "http://HOST/v1", "--predictions", "old.jsonl"], "exists"),
        (["--api_key_env", "BROKEN"], "without --base_url"),
        (["--max_new_tokens", "9"], "without --generate"),
    ],
)
def test_bad_flags_are_refused_before_any_request(cli, mock, monkeypatch, flags, cause):
    monkeypatch.setenv("BROKEN", "secret\nsecret")
    Path("old.jsonl").touch()
    result = cli("eval", "name", "--lengths", 1, *(flag.replace("HOST", mock.url.split("/")[2]) for flag in flags))
    assert result.status == 1 and cause in result.err and "secret" not in result.err and not mock.requests
