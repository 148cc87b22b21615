"""An inspection as one HTML page, with no script and nothing to fetch."""

from pathlib import Path
from typing import Any

import jinja2

from ...plurals import counted
from .figures import FLOW_TOKENS, flow_figure, head_name, keys_figure, length_figure, slots_figure

HEADS_DRAWN = 16  # those that the model misses most; the JSON has all


def render_page(findings: dict[str, Any]) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    environment.filters |= {
        "name": head_name,
        "flow_figure": flow_figure,
        "keys_figure": keys_figure,
        "length_figure": length_figure,
        "slots_figure": slots_figure,
        "counted": counted,
    }
    needed = sorted((findings["ablation"] or {}).get("heads", []), key=lambda head: head["without"] or 0)
    rank = {head_name(head): place for place, head in enumerate(needed)}

    def drawn(heads: list[dict[str, Any]]) -> list[dict[str, Any]]:
        return sorted(heads, key=lambda head: rank.get(head_name(head), 0))[:HEADS_DRAWN]

    tokens = range(len(findings["trace"]["tokens"]))
    reveals = [reveal for reveal in findings["trace"]["reveals"] if reveal["start"] in tokens]
    reveal_at = {at: reveal for reveal in reveals for at in range(reveal["start"], reveal["end"])}
    return environment.get_template("page.html").render(
        **findings, drawn=drawn, reveal_at=reveal_at, flow_tokens=FLOW_TOKENS
    )
