"""One update, as a function from the earlier states and the strokes to a new state.

States are never changed, so an error or a cancellation leaves the last one whole, and undoing is
going back to an earlier one.
"""

import math
from typing import NamedTuple

import numpy as np

from timedlearn._runtime import Timer
from timedlearn.segmentation import _reach
from timedlearn.segmentation._cutout import CutOut, cut_out
from timedlearn.segmentation._images import Strokes
from timedlearn.segmentation._similar import Classified, classify


class State(NamedTuple):
    strokes: tuple[Strokes, ...]  #: the image's own, then those that `add` gave
    result: CutOut | Classified
    learned_from: Strokes  #: the own strokes when the map was last learned
    is_settled: bool = True  #: False if the map was kept only because the user said so

    def size(self) -> int:
        return self.result.size() + self.strokes[0].positions.nbytes


def next_state(
    states: tuple[State, ...], strokes: tuple[Strokes, ...], relearn: bool | None, timer: Timer
) -> State:
    own, last = strokes[0], states[-1] if states and not relearn else None
    if relearn is None:  # erasing a stroke gives the result from before it, however that came about
        for state in reversed(states):
            is_same = list(map(id, state.strokes[1:])) == list(map(id, strokes[1:]))
            if is_same and state.is_settled and state.strokes[0].matches(own):
                return state

    result, before = (last.result, last.strokes[0]) if last else (None, own)
    is_kept = last is not None and relearn is False and np.array_equal(own.classes, before.classes)
    classified = result if isinstance(result, Classified) else None
    if last and is_kept and classified:
        return last._replace(strokes=strokes, is_settled=False)

    reach, cohesion = own.image.settings.reach, math.inf
    if not len(own.values) or (reach == "auto" and len(strokes) > 1):
        reach = "similar"
    elif reach == "auto" and not is_kept:
        cohesion = _reach.cohesion(own)
        # In doubt, "similar" stays while strokes are being added.
        stays = classified and len(own.values) > len(before.values)
        if cohesion < (_reach.SURELY_OBJECT if stays else _reach.SURELY_SIMILAR):
            reach = "similar"
    if reach != "similar":
        earlier = result if isinstance(result, CutOut) else None
        cut = cut_out(own, earlier, relearn)
        if cohesion >= _reach.SURELY_OBJECT or _reach.is_convincing(own, cut):
            if last and earlier and cut.forest.weights is earlier.forest.weights:
                return State(strokes, cut, last.learned_from, relearn is None)
            return State(strokes, cut, own)
    return State(strokes, classify(strokes, classified, timer), own)
