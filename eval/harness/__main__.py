"""python -m statetrack.eval.harness --model hf --model_args pretrained=MODEL,dtype=float32 --tasks statetrack

Runs `lm_eval` with these arguments, and with statetrack's tasks and architectures known to it.
"""

import sys
from importlib.util import find_spec

from .. import HARNESS_PATH

if __name__ == "__main__":
    if not find_spec("lm_eval"):
        sys.exit("statetrack: error: this needs lm-evaluation-harness: pip install 'statetrack[harness]'")
    from lm_eval.__main__ import cli_evaluate

    sys.argv += ["--include_path", HARNESS_PATH]
    cli_evaluate()
