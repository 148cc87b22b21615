"""The tests at the end of a run. Their traces are the same whatever the run's seed."""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from tqdm.auto import tqdm

from ..dataset_scripts.automata import Automaton
from ..dataset_scripts.builder import blind_split, config_name
from ..dataset_scripts.generator import Settings, generate_trace
from ..dataset_scripts.pfsa import FULL_SPACING, PfsaSettings
from ..dataset_scripts.presentation import Form, settings_like
from ..dataset_scripts.traces import Trace
from ..errors import NotFinite
from ..eval.tallies import BELIEF_FIGURES
from .recipe import Recipe

logger = logging.getLogger(__name__)
Scores = dict[str, Any]
Scorer = Callable[[int, Callable[[int], Trace]], Scores | None]  # of so many traces, given by index


def settings_for(form: Form, automaton: Automaton | None, recipe: Recipe) -> Settings:
    """Like the traces that the model was trained on, with what its form does not record."""
    settings = settings_like(form, automaton)
    if isinstance(settings, PfsaSettings) and not (recipe.dataset_name or recipe.train_file):
        return replace(settings, swap_probabilities=recipe.swap_probabilities)
    return settings


def final_tests(scorer: Scorer, settings: Settings, recipe: Recipe, quiet: bool | None) -> dict[str, list[Scores]]:
    lengths = sorted(set(recipe.test_lengths))

    def run(plan: Mapping[Any, tuple[str, Settings]]) -> Iterator[tuple[Any, Scores]]:
        for key, (split, each) in tqdm(plan.items(), desc="Testing", unit="test", leave=False, disable=quiet):
            if scores := _score(scorer, each, split, recipe.test_traces):
                yield key, {"config": config_name(each), "split": split, "length": each.length} | scores

    if isinstance(settings, PfsaSettings):
        streams = {name: ("test_long", each) for name, each in _streams(settings, lengths[-1])} if lengths else {}
        return {"tests": [{"stream": name} | part for name, scores in run(streams) for part in _parts(scores, lengths)]}

    blind = {length: blind_split(settings, length) for length in lengths}
    spaced = {
        (length, spacing): (f"test_{length}_{spacing}", replace(settings, length=length, spacing=spacing))
        for length, spacing in sorted(set(map(tuple, recipe.spaced_tests)))
    }
    tests = []
    for _, scores in run(blind):
        tests.append(_whole(scores))
        if scores["reveal_accuracy"] < recipe.test_floor:
            break
    return {
        "tests": tests,
        "spaced_tests": [_whole(scores) | {"spacing": spacing} for (_, spacing), scores in run(spaced)],
    }


def _streams(settings: PfsaSettings, length: int) -> Iterator[tuple[str, Settings]]:
    """Leaves out those that would be no different, or cannot be made."""
    automaton = settings.automaton
    for name in ("random", "adversarial") if automaton or settings.variables > 2 else ("random",):
        stream = replace(settings, length=length, adversarial=name == "adversarial")
        yield name, stream
        if not automaton or len(automaton.observations) > 1:
            yield f"{name}, full reveals", replace(stream, full_spacing=FULL_SPACING)


def _score(scorer: Scorer, settings: Settings, split: str, count: int) -> Scores | None:
    try:
        scores = scorer(count, lambda index: generate_trace(settings, split=split, index=index))
    except NotFinite as error:
        logger.warning("No score at length %d: %s.", settings.length, error)
        return None
    if not scores:
        logger.warning("Not tested at length %d: it is beyond the model's context.", settings.length)
    for note in scores["notes"] if scores else ():
        if note.startswith("Warning"):
            logger.warning("At length %d: %s", settings.length, note)
    return scores


def _whole(scores: Scores) -> Scores:
    return {name: value for name, value in scores.items() if name not in ("by_position", "notes")}


def _parts(scores: Scores, lengths: Sequence[int]) -> Iterator[Scores]:
    """Each length stands for the reveals since the length before it, so that early ones do not hide a late drift."""
    for after, length in zip([-1, *lengths], lengths, strict=False):
        positions = [each for each in scores["by_position"] if after < each["commands"] <= length]
        if reveals := sum(each["reveals"] for each in positions):
            means = {
                "reveal_accuracy" if name == "accuracy" else name: (
                    sum(each[name] * each["reveals"] for each in positions) / reveals
                )
                for name in ("accuracy", *BELIEF_FIGURES)
                if name in positions[0]
            }
            kept = {name: scores[name] for name in ("config", "split", "traces", "skipped", "chance")}
            yield kept | {"first": after + 1, "length": length, "reveals": reveals} | means
