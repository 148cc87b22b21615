import ast
import json
import shutil
import signal
import subprocess
import sys
import textwrap
from pathlib import Path

import psutil
import pytest

from statetrack.dataset_scripts import read_traces, record_script
from statetrack.errors import InputError
from support.paths import ROOT


@pytest.fixture
def record(tmp_path):
    def run(source, *arguments, **options):
        (tmp_path / "script.py").write_text(textwrap.dedent(source).lstrip("\n"), encoding="utf-8")
        found = record_script(tmp_path / "script.py", tmp_path / "out.jsonl", arguments, overwrite=True, **options)
        return found, json.loads(Path(found["path"]).read_text())["text"]

    return run


def test_lines_stand_as_they_ran_with_true_reveals(record):
    source = """
        def double(n):
            # twice
            return 2 * n
        total = [0]
        for _ in "a":
            total[0] += double(
                4
            )
    """
    found, text = record(source, spacing=1)
    assert text == textwrap.dedent("""\
        def double(n):
        total = [0]
        assert total == [0]
        for _ in "a":
        assert _ == 'a'
            total[0] += double(
                4
            )
        def double(n):
            return 2 * n
            assert n == 4
        # leaving double
        for _ in "a":
        assert total == [8]
        """)
    assert (found["ended"], found["lines"], found["reveals"]) == ("finished", 7, 4)
    assert next(read_traces(found["path"])).values == ["[0]", "'a'", "4", "[8]"]


def test_generators_exceptions_classes_and_with(record):
    source = """
        import contextlib
        class A:
            @staticmethod
            def ones():
                yield 1
        with contextlib.suppress(ZeroDivisionError):
            for _ in A.ones():
                pass
            1 // 0
        del _
    """
    assert record(source, spacing=None)[1] == textwrap.dedent("""\
        import contextlib
        class A:
            @staticmethod
            def ones():
        # leaving A
        with contextlib.suppress(ZeroDivisionError):
            for _ in A.ones():
            @staticmethod
            def ones():
                yield 1
        # leaving ones
                pass
            for _ in A.ones():
        # resuming ones
        # leaving ones
            1 // 0
        # raised ZeroDivisionError
        del _
        """)


@pytest.mark.parametrize("python", [sys.executable, *(f"python3.{minor}" for minor in (12, 13, 14))])
def test_a_comprehension_is_one_line_and_its_variable_is_its_own(record, monkeypatch, python):
    if not shutil.which(python) or subprocess.run([python, "-V"], capture_output=True, check=False).returncode:
        pytest.skip(f"{python} is not installed")
    monkeypatch.setattr(sys, "executable", python)
    _, text = record("x = 100\ntotal = sum([x for x in range(4)])\n", spacing=1)
    assert text == "x = 100\nassert x == 100\ntotal = sum([x for x in range(4)])\nassert total == 6\n"
    source = "def f(k: int): pass\nf.__annotations__\nfound = any(x > 1 for x in range(3))\n"
    assert record(source, spacing=1)[1] == f"{source}assert found == True\n"


def test_the_script_behaves_as_it_would_alone(record, tmp_path):
    (tmp_path / "random.py").write_text("def random():\n    return 42\n")
    source = f"""
        import random, threading, time
        def main():
            count = 0
            def work():
                nonlocal count
                for _ in range(200):
                    count += 1
                    time.sleep(0)
            worker = threading.Thread(target=work)
            worker.start()
            while worker.is_alive():
                time.sleep(0)
            return count
        file = open({str(tmp_path / "own.txt")!r}, "w")
        file.write(str((random.random(), main())))
        raise SystemExit(1)
    """
    assert record(source, spacing=1, max_lines=10**6)[0]["ended"] == "error"
    assert (tmp_path / "own.txt").read_text() == "(42, 200)"


def test_a_blind_script_whose_variables_are_all_in_main(record):
    _, text = record("def main():\n    x = 1\n    x += 1\nmain()\nmain()\n", spacing=None)
    assert text.endswith("    x += 1\n    assert x == 2\n# leaving main\n") and text.count("assert") == 1


def test_straight_code_with_its_reveals_runs_again(record):
    steps = "".join(f"{a}, {b} = {b} * 3 % 7, {a} + 0.5\n" for a, b in ["ab", "bc", "ca"] * 20)
    found, text = record(f"a, b, c, é = 1, 2, 3, 'é\\n'\n{steps}", spacing=4)
    exec(text, {})
    assert found["reveals"] == 16
    assert record(f"a, b, c = 1, 2, 3\n{steps}", spacing=None)[0]["reveals"] == 1


def test_the_standard_librarys_python_is_recorded_in_place_of_its_c(cli, tmp_path):
    script, output = ROOT / "examples/heap_sort.py", ("--output_file", tmp_path / "heap.jsonl")
    assert cli("record", script, *output, "--json").json["lines"] < 30
    assert "exists" in cli("record", script, *output).err
    found = cli("record", script, *output, "--overwrite", "--include", "heapq", "bisect", "--json").json
    (trace,) = read_traces(found["path"])
    assert "def _siftup(heap, pos):" in trace.text and "mid = (lo + hi) // 2" in trace.text
    assert len([ast.literal_eval(value) for value in trace.values]) == found["reveals"] > 20


def test_modules_beside_the_script_and_its_arguments(record, tmp_path):
    (tmp_path / "helper.py").write_text("def last(items):\n    return items[-1]\n")
    _, text = record("import sys, helper\nword = helper.last(sys.argv)\n", "--mine", spacing=None)
    assert "    return items[-1]\n# leaving last\nassert word == '--mine'\n" in text and "# leaving helper" in text
    assert not (tmp_path / "__pycache__").exists()


@pytest.mark.parametrize(
    ("ending", "options", "ended", "message"),
    [
        ("1 / 0", {}, "error", "raised ZeroDivisionError: division by zero (script.py, line 3)"),
        ("raise SystemExit(3)", {}, "error", "SystemExit: 3"),
        ("raise SystemExit", {}, "finished", "finished"),
        ("input()", {}, "error", "EOFError"),
        ("while True: x += 1", {"max_lines": 50}, "output", "after 50 lines"),
        ("while True: print('x' * 10**6)", {"max_seconds": 0.2, "max_lines": 10**6}, "time", "after 0.2 seconds"),
        ("import time; time.sleep(600)", {"max_seconds": 1}, "time", "after 1 seconds"),
        ("import os; os._exit(7)", {}, "died", "status 7"),
        ("import sys; sys.settrace(None)", {}, "untraced", "switched tracing off"),
        ("def f(): f()\nf()", {}, "error", "RecursionError"),
    ],
)
def test_a_script_that_ends_badly_leaves_what_was_recorded(record, ending, options, ended, message):
    found, text = record(f"x = 1\ny = 2\n{ending}\n", spacing=1, **options)
    assert found["ended"] == ended and message in found["message"]
    assert text.startswith("x = 1\nassert x == 1\ny = 2\nassert y == 2\n") and next(read_traces(found["path"]))


def test_a_script_cannot_catch_its_limit_and_its_processes_end_with_it(record):
    source = """
        import subprocess, sys
        pid = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(600)"]).pid
        while True:
            try:
                pass
            except BaseException:
                pass
    """
    found, text = record(source, spacing=1, max_lines=20)
    assert found["ended"] == "output"
    pid = int(text.partition("assert pid == ")[2].split()[0])
    _, alive = psutil.wait_procs([psutil.Process(pid)] if psutil.pid_exists(pid) else [], timeout=1)
    assert all(process.status() == psutil.STATUS_ZOMBIE for process in alive)


def test_only_plain_values_are_revealed_and_no_repr_of_the_script_runs(record):
    source = """
        class Loud(int):
            def __repr__(self): raise SystemExit(9)
        odd = Loud(1), float("nan")
        big, bag, loop = 10**5000, {1}, []
        loop.append(loop); del big
    """
    found, text = record(source, spacing=None)
    assert (found["ended"], found["reveals"]) == ("finished", 0) and "nothing to score" in found["message"]
    assert "assert" not in text


@pytest.mark.parametrize(
    ("source", "options", "cause"),
    [
        ("x = (", {}, "SyntaxError"),
        ("x = 1", {"include": ["no_such_module"]}, "No module named"),
        ("x = 1", {"include": ["math"]}, "not written in Python"),
        ("x = 1", {"max_seconds": float("nan")}, "max_seconds"),
    ],
)
def test_what_cannot_be_recorded_is_refused(record, tmp_path, source, options, cause):
    with pytest.raises(InputError, match=cause):
        record(source, **options)
    assert not (tmp_path / "out.jsonl").exists()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "latin-1"])
def test_a_script_is_read_as_python_reads_it(tmp_path, encoding):
    declared = "# coding: latin-1\r\n" if encoding == "latin-1" else ""
    (tmp_path / "s.py").write_bytes(f"{declared}word = 'é'\r\n".encode(encoding))
    found = record_script(tmp_path / "s.py", tmp_path / "s.jsonl")
    assert next(read_traces(found["path"])).text == "word = 'é'\nassert word == 'é'\n"


@pytest.mark.parametrize(
    "source",
    [
        "token = os.environ['JOB_TOKEN']\nhead = token[:2]\nback = token[::-1]\nfor c in head: n = ord(c)",
        "from os import getenv as get\npin = int(get('JOB_PIN')) + 1\nparts = [get]\nparts[0] = pin",
        "def load():\n    return os.getenv('JOB_TOKEN').encode().hex()\ndef use(x):\n    k = x[1]\nuse(h := load())",
        "class C:\n    def __init__(self):\n        self.key = os.getenv('JOB_PIN')[0]\nc = C()\nk = c.key",
        "def load():\n    global k\n    k = os.getenv('JOB_PIN')[0]\nload()\nj = k",
        "b = a = [object()]\na[0] = os.getenv('JOB_TOKEN')[:2]",
        "get = lambda name: eval('os.envi' + 'ron')[name]\nt = get('JOB_TOKEN')[3:9].upper()\np = int(get('JOB_PIN'))",
        "from subprocess import getoutput\nhidden = getoutput('echo $JOB_TOKEN').encode().hex()",
        "import subprocess\nback = subprocess.run(['printenv', 'JOB_TOKEN'], capture_output=True).stdout[::-1]",
        "for each in os.popen('echo $JOB_TOKEN').read():\n    code = ord(each)",
        "here = os.getcwd()\nfile = __file__\nname = os.path.basename(os.path.dirname(file))\na = os.sys.argv",
    ],
)
def test_no_reveal_holds_the_environment_or_the_machines_folders(record, monkeypatch, source):
    monkeypatch.setenv("JOB_TOKEN", "sk-Qz81xWv0Lp")
    monkeypatch.setenv("JOB_PIN", "4711")
    found, _ = record(f"import os\n{source}\ntotal = 2 + 3\nword = 'ab' * 2\n", spacing=1)
    assert found["ended"] == "finished"
    assert next(read_traces(found["path"])).values == ["5", "'abab'"]


def test_a_secret_is_not_shown_under_another_name(record, monkeypatch):
    monkeypatch.setenv("JOB_PIN", "4711")
    source = "import os\ndb = {}\njob = {'db': db}\ndb['pin'] = int(os.environ['JOB_PIN']) + 1\nx = job['db']\nn = 5"
    assert next(read_traces(record(source, spacing=1)[0]["path"])).values == ["{}", "{'db': {}}", "5"]


def test_attributes_are_revealed_and_no_property_runs(record):
    source = """
        class Cup:
            __slots__ = ("ball", "lid", "__dict__")
            @property
            def loud(self): raise SystemExit(9)
        left = Cup()
        left.ball = 1
        left.size = 2
        vars(left)["loud"] = 3
    """
    found, text = record(source, spacing=1)
    assert (found["ended"], found["reveals"]) == ("finished", 2)
    assert "left.ball = 1\nassert left.ball == 1\nleft.size = 2\nassert left.size == 2\n" in text


def test_a_module_is_run_as_python_would_run_it(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (package := tmp_path / "recorder").mkdir()
    (package / "__init__.py").write_text("def double(n):\n    return 2 * n\n")
    (package / "__main__.py").write_text("import sys\nfrom . import double\nx = double(int(sys.argv[1]))\n")
    (trace,) = read_traces(cli("record", "-m", "recorder", 4, "--blind", "--json").json["path"])
    assert trace.values == ["8"] and "return 2 * n" in trace.text
    assert "not a module" in cli("record", "-m", "no_such_module").err


def test_the_command_passes_its_input_on_and_a_signal_ends_it_with_the_script(tmp_path):
    source = "import os, time\npid = os.getpid()\nx = int(input())\nos.kill(os.getppid(), 15)\ntime.sleep(600)\n"
    (tmp_path / "s.py").write_text(source)
    command = [sys.executable, "-m", "statetrack", "record", "s.py", "--spacing", "1", "--max_seconds", "60"]
    assert subprocess.run(command, input=b"41\n", cwd=tmp_path, check=False).returncode == 128 + signal.SIGINT
    pid, x = next(read_traces(tmp_path / "runs/s.jsonl")).values
    assert x == "41" and not psutil.pid_exists(int(pid))
