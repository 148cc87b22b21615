"""Follows docs/tutorial.md: saves its files under the names that it gives, and runs its commands in order."""

import json
import re
import runpy
import shlex
from pathlib import Path

from support.paths import ROOT

TUTORIAL = (ROOT / "docs/tutorial.md").read_text()


def follow_the_tutorial(cli):
    for name, content in re.findall(r"Save\sthis\sas\s`(.+?)`:\n\n```\w+\n(.*?)```", TUTORIAL, re.DOTALL):
        Path(name).write_text(content)
    for command in "".join(re.findall(r"```sh\n(.*?)```", TUTORIAL, re.DOTALL)).splitlines():
        program, *arguments = shlex.split(command)
        if program == "python":
            runpy.run_path(*arguments, run_name="__main__")
        else:
            assert program == "statetrack"
            run = cli(*arguments)
            assert run.status == 0, run.err


def test_the_tutorial_leads_to_what_it_promises(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    follow_the_tutorial(cli)

    probe = json.loads(Path("runs/probe-signed_rnn/probe.json").read_text())
    assert probe["rungs"]["parity"]["verdict"] == "tracks"

    table = Path("runs/decay/table.md").read_text()
    rows = [line for line in table.splitlines() if line.startswith("|") and "signed_rnn" in line]
    by_seed = r"(\d\.\d{3})[^\s,]*, (\d\.\d{3})[^\s,]*, (\d\.\d{3})"
    reflecting, damped, positive = ([float(score) for score in re.search(by_seed, row).groups()] for row in rows[:3])
    assert min(reflecting) > 0.95
    assert max(damped + positive) < 0.6
    assert all(re.search(r"\d\.\d+ to \d\.\d+|±", row) for row in rows[:3]), "each row has an interval"

    assert r"\toprule" in Path("runs/decay/table.tex").read_text()
    assert list(Path("runs/decay").glob("*.png"))
