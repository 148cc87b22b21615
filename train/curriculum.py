"""Where a run stands, and when it moves on to harder traces."""

from dataclasses import dataclass

from .recipe import Recipe

MEMORY = 0.9  # of the running accuracy, from one step to the next
GOLDEN = (5**0.5 - 1) / 2  # its multiples fall in step with no cycle of a stage's combinations


@dataclass
class Progress:
    """With the weights, the optimiser and the random generators, this is all that a resumed run needs."""

    step: int = 0  # it counts on through restarts, as traces, tokens and seconds do
    traces: int = 0
    tokens: int = 0
    seconds: float = 0.0
    stage: int = 0
    stage_steps: int = 0
    accuracy: float = 0.0  # running, and from 0 in each stage, so that one lucky batch moves nothing on

    def record(self, traces: int, tokens: int, accuracy: float) -> None:
        self.step += 1
        self.stage_steps += 1
        self.traces += traces
        self.tokens += tokens
        self.accuracy = MEMORY * self.accuracy + (1 - MEMORY) * accuracy

    def advance(self, recipe: Recipe, stages: int) -> None:
        out_of_time = recipe.max_stage_steps is not None and self.stage_steps >= recipe.max_stage_steps
        more = self.stage + 1 < stages and self.steps_in_start(recipe) > 0
        lasted = self.stage_steps >= recipe.curriculum[self.stage].min_steps
        if more and lasted and (self.accuracy >= recipe.advance_at or out_of_time):
            self.enter(self.stage + 1)

    def is_hard(self, recipe: Recipe, stages: int) -> bool:
        """Returns whether the next step is one of the recipe's `hard_steps`."""
        return self.stage == stages - 1 and (self.stage_steps + 1) * GOLDEN % 1 < recipe.hard_steps

    def enter(self, stage: int) -> None:
        self.stage = stage
        self.stage_steps = 0
        self.accuracy = 0.0

    def steps_in_start(self, recipe: Recipe) -> int:
        """Returns the steps since the weights were drawn. It is 0 again once those weights have had all of theirs."""
        return self.step % recipe.max_train_steps

    def restarts(self, recipe: Recipe) -> int:
        """Returns how many came before the latest step."""
        return (self.step - 1) // recipe.max_train_steps if self.step else 0


def learning_rate(recipe: Recipe, step: int) -> float:
    """Warms up linearly, holds, and cools down over the last `cooldown` of the steps: linearly, to a power."""
    warm = (step + 1) / max(recipe.num_warmup_steps, 1)
    cool = (recipe.max_train_steps - step) / max(recipe.cooldown * recipe.max_train_steps, 1)
    return recipe.learning_rate * min(warm, min(cool, 1.0) ** recipe.cooldown_power)
