"""Keeps the environment, and the names of the machine, its user and its folders, out of the reveals.

There are two guards, and both err on the side of showing less.

- By flow. A statement that reads any of those is private, and so is every name that it may change, every statement
  that uses such a name, and every call that such a statement makes. That holds however a value is cut or encoded.
- By content, for values that come through code that is not recorded. A text or a number is not shown if it shares a
  word or a few characters with any of those, or holds an absolute path, unless the script itself spells it out.
"""

import os
import re
import socket
import sys
from collections.abc import Iterable
from pathlib import Path

READERS = {
    *("environ", "environb", "getenv", "getenvb", "expandvars", "dotenv_values"),
    *("getcwd", "getcwdb", "cwd()", "home()", "expanduser"),
    *("getuser", "getlogin", "getpass", "getpwuid", "gethostname", "getfqdn", "uname"),
    *("popen", "check_output", "getoutput", "getstatusoutput", "PIPE", "capture_output="),  # a child inherits it
}
RUN = 5  # characters in a row that count as a part of a value
WORD = 3  # characters; anything shorter is as likely a coincidence
ABSOLUTE_PATH = re.compile(r"(?<![\w/.])(/[\w.-]+/|[A-Za-z]:\\)")


class Privacy:
    def __init__(self, script: Path) -> None:
        self.names = set(READERS)  # the private ones that outlive a call: of globals, closures and attributes
        self.was_read = False
        self._values: set[str] = set()
        self._runs: set[str] = set()
        self._words: set[str] = set()
        folders = (script, Path.cwd(), Path(os.environ.get("HOME", "")), Path(sys.prefix))
        self._add([socket.gethostname(), *map(str, folders), *(part for path in folders for part in path.parts)])
        self._add(os.environ.values())

    def _add(self, values: Iterable[str]) -> None:
        for value in set(values) - self._values:
            self._values.add(value)
            self._runs |= _runs(value)
            if len(value) >= WORD:
                self._words.add(value.casefold())

    def gives_away(self, texts: Iterable[str], source: str) -> bool:
        unspelt = [text for text in texts if text not in source]
        if unspelt:
            self._add(os.environ.values())  # the script may have loaded more
        return any(map(self._is_private, unspelt))

    def _is_private(self, text: str) -> bool:
        if self._runs & _runs(text) or self._words.intersection(re.findall(r"\w+", text.casefold())):
            return True
        is_telling = (self.was_read or len(text) >= WORD) and not text.isdecimal()
        is_piece = is_telling and any(text in value for value in self._values)
        return is_piece or bool(ABSOLUTE_PATH.search(text))


def _runs(text: str) -> set[str]:
    text = text.casefold()
    return {text[start : start + RUN] for start in range(len(text) - RUN + 1)}
