"""crossnn beside the best peer, for each core and model."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from statistics import geometric_mean

from .cases import Case
from .cores import Core
from .measure import profile
from .peers import figures


@dataclass(frozen=True)
class Result:
    core: Core
    model: str
    precision: str
    ours: int
    limit: int
    peer: str
    """The fastest."""
    theirs: int

    @property
    def speedup(self) -> float:
        return self.theirs / self.ours

    def __str__(self) -> str:
        costs = f"{self.ours:12,} (limit {self.limit:11,}) against {self.theirs:12,} for {self.peer:12}"
        return f"{self.core.name:4}{self.model:18}{self.precision} {costs}{self.speedup:5.2f}x"


def compare(cores: Sequence[Core], models: Sequence[str], precision: str) -> Iterator[Result]:
    """Leaves out the pairs for which no peer has that precision."""
    recorded = figures.load()
    for model in models:
        case = Case.find(model)
        for core in cores:
            costs = recorded[core.name][model]
            if rivals := [peer for peer in costs if peer.endswith("fp16") == (precision == "fp16")]:
                measured, best = profile(case, core, precision), min(rivals, key=costs.__getitem__)
                yield Result(core, model, precision, measured.cost, measured.limit, best, costs[best])


def mean_speedup(results: Iterable[Result]) -> float:
    """ad01 stays out of it, unless it is alone: on a board it waits for its weights, which the model does not see."""
    results = list(results)
    counted = [result for result in results if not result.model.startswith("ad01")] or results
    return geometric_mean(result.speedup for result in counted)
