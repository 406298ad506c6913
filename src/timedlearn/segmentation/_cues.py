"""Weigh, for every label and region, how the region looks and how the label's strokes reach it.

Each cue is a logarithm, and a label's score is a weighted sum of cues. An object is judged by the
paths from its strokes, so a look-alike elsewhere scores low. A *background* is judged mostly by
its look, and starts from the image's frame as well as from its strokes, so it goes on behind an
object. The cost is linear in labels times regions, plus the regions squared. Constants that are not
fitted were tuned on the even photographs of the benchmark.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from timedlearn.segmentation._regions import Floats, Regions

Mask = NDArray[np.bool_]


class Cues(NamedTuple):
    """The weight of each cue in a score."""

    look: float  #: the density of the label's examples at the region's colour and texture
    geodesic: float  #: minus the length of the way there, where look-alikes cost almost nothing
    barrier: float  #: minus the contrasts on the way, cubed so that one outline outweighs texture
    walk: float  #: the chance that a random walk from there meets this label first (Grady, 2006)
    distance: float  #: the plain length of the way; it turns the two totals above into rates


# bench/fit_segmentation.py fits these. CONNECTED serves every label where there is no background.
CONNECTED = Cues(0.27, 1.98, 1.06, 0.04, 0.22)
OBJECT = Cues(0.08, 2.96, 1.0, 0.36, 2.24)
BACKGROUND = Cues(1.03, 0.0, 0.81, -0.04, 0.51)
BACKGROUND_BIAS = (0.96, -0.2)  #: a background's, by `bias_terms`
SECOND_PASS = (0.36, 0.49, 1.61)  #: by `second_pass_terms`

_FRAME_LEAD = 2.3  # by which an object must lead in a guess to keep a part of the frame
_CLOSE_CALL, _LEAST_FRAME = 0.4, 0.15  # for a second label to be a background too
_CENTRE = 0.15  # a squared distance from the image's centre, within which strokes are central
_PASSABLE = 0.3  # an object's least share of a region that joins two of its parts
# In diffusion, how firmly a region keeps its own value.
_STROKE_FIDELITY, _FRAME_FIDELITY, _LOOK_FIDELITY, _SHARE_FIDELITY = 15, 4, 0.7, 0.14
_LOOK_WIDTH, _PLACE_WIDTH = 0.02, 0.01  # squared distances that count as none
_BAND = 128  # rows of a regions-by-regions matrix that stay in the cache
_FLOOD_CONTRAST, _FLOOD_LENGTH = 2.5, 0.15


class Shares(NamedTuple):
    shares: Floats  #: each (label, region)'s probability
    guesses: NDArray[np.intp]  #: each region's label, going by its look alone
    backgrounds: Mask  #: which labels are


def share_regions(regions: Regions, marked: Floats, looks: Floats | None, framed: bool) -> Shares:
    """Share the regions among the labels.

    `marked` counts each label's marked cells in each region. A classifier's `looks` replace
    the built-in density. Unless `framed`, no label is a background.
    """
    cues, guesses, backgrounds = measure(regions, marked, looks, framed)
    weights = np.where(backgrounds[:, None], BACKGROUND, OBJECT if framed else CONNECTED)
    scores = np.einsum("lc,clr->lr", weights.astype(np.float32), cues)
    scores += backgrounds[:, None] * (bias_terms(marked) @ BACKGROUND_BIAS)[:, None]
    terms = second_pass_terms(regions, scores, marked)
    scores = np.einsum("t,tlr->lr", np.array(SECOND_PASS, np.float32), terms)
    if framed:
        shares = _shares(scores, marked)
        for label in np.flatnonzero(~backgrounds):
            scores[label, _cut_off(regions, shares[label], marked[label] > 0)] = -np.inf
    return Shares(_shares(scores, marked), guesses, backgrounds)


def measure(
    regions: Regions, marked: Floats, looks: Floats | None, framed: bool
) -> tuple[Floats, NDArray[np.intp], Mask]:
    """Return the `Cues` as (cue, label, region), and the `Shares`'s guesses and backgrounds."""
    origins, examples = marked > 0, _unit_sum(np.sqrt(marked), axis=1)
    known = np.flatnonzero(origins.any(axis=0) | (regions.frame > 0))
    alike = likeness(regions.looks[known], regions.looks)
    density = examples[:, known] @ alike
    if looks is not None:
        density = (looks + 1e-3) * density.sum(axis=0)
    guesses, barrier = density.argmax(axis=0), _barrier(regions, origins)

    backgrounds, fidelities = np.zeros(len(marked), bool), np.float32(_STROKE_FIDELITY) * origins
    if framed:
        guess = 0.3 * np.log(density) + 0.5 * barrier
        backgrounds = _find_backgrounds(regions, examples, guess, density)
        owners = (guess + _FRAME_LEAD * backgrounds[:, None]).argmax(axis=0)
        owners = np.where(backgrounds[guesses], guesses, owners)
        frame = (owners == np.flatnonzero(backgrounds)[:, None]) * regions.frame
        frame[:, origins.any(axis=0)] = 0
        density[backgrounds] += frame[:, known] @ alike
        fidelities[backgrounds] += _FRAME_FIDELITY * (frame > 0)
        origins = fidelities > 0
        barrier[backgrounds] = (barrier[backgrounds] + _barrier(regions, origins[backgrounds])) / 2

    look = _smooth(regions, np.log(density), _LOOK_FIDELITY, 6)
    geodesic, unlike = np.zeros_like(look), (1 - _softmax(look)) ** 2 + 0.02
    for label in np.flatnonzero(~backgrounds):
        lengths = regions.steps * unlike[label].take(regions.targets)
        geodesic[label] = -np.log(regions.distances(lengths, origins[label]) + 0.015)
    fidelity, conductances = (
        fidelities.sum(axis=0),
        regions.contacts / (regions.contrasts**2 + 0.017),
    )
    walk = np.log(
        regions.diffuse(fidelities / np.maximum(fidelity, 1), fidelity, conductances, 16) + 1e-4
    )
    distance = np.log(regions.distances(regions.steps, origins) + 0.01)
    return np.array([look, geodesic, barrier, walk, distance]), guesses, backgrounds


def bias_terms(marked: Floats) -> Floats:
    """A background with few strokes has more left unsaid. Return 1, and their log coverage."""
    coverage = np.minimum((marked > 0).mean(axis=1), 0.15)
    return np.column_stack([np.ones(len(marked)), np.log(coverage)]).astype(np.float32)


def second_pass_terms(regions: Regions, scores: Floats, marked: Floats) -> Floats:
    """Stack the scores, the density of what they won nearby, and their share of all around."""
    shares = _shares(scores, marked)
    won, local = shares * regions.areas, np.empty_like(shares)
    for start in range(0, len(regions.areas), _BAND):
        band = slice(start, start + _BAND)
        nearby = likeness(regions.looks[band], regions.looks)
        nearby /= _squared_distances(regions.places[band], regions.places, _PLACE_WIDTH)
        np.fill_diagonal(nearby[:, band], 0)
        local[:, band] = np.log(won @ nearby.T + 1e-6)
    return np.array([scores, local, _smooth(regions, shares, _SHARE_FIDELITY, 10)])


def flood(regions: Regions, origins: Mask) -> Mask:
    """Find the regions that each row of `origins` reaches by a short way with no edge on it."""
    lengths = np.where(regions.contrasts < _FLOOD_CONTRAST, regions.steps, np.inf)
    return regions.distances(lengths, origins) < _FLOOD_LENGTH


def _find_backgrounds(regions: Regions, examples: Floats, guess: Floats, density: Floats) -> Mask:
    """A background's strokes lie off centre, with an open way to the frame, which it would win.

    If all strokes are central, as on a person and the ground beside, the frame's look decides.
    """
    off_centre = examples @ (regions.places**2).sum(axis=1)
    open_way = examples @ _barrier(regions, regions.frame > 0)
    frame_won = _softmax(guess) @ regions.frame
    central = max(0, 1 - off_centre.max() / _CENTRE)
    signs = np.log(off_centre + 0.01 + 0.1 * central) + open_way + np.log(frame_won + 0.01)
    signs += 6 * central * np.log(_unit_sum(density, axis=0) @ regions.frame + 0.01)
    enough = min(signs.max() - _CLOSE_CALL, (signs.max() + signs.min()) / 2)
    return (signs == signs.max()) | (signs >= enough) & (frame_won > _LEAST_FRAME)


def _cut_off(regions: Regions, shares: Floats, origins: Mask) -> Mask:
    """Find the regions that a label's strokes reach only through some that are plainly not its."""
    closed = (shares < _PASSABLE) & ~origins
    return regions.distances(closed.take(regions.sources), origins) > 0


def _barrier(regions: Regions, origins: Mask) -> Floats:
    return -np.log(regions.distances(regions.contrasts**3 + 0.006, origins) + 0.6)


def _smooth(regions: Regions, values: Floats, fidelity: float, n_sweeps: int) -> Floats:
    conductances = regions.contacts / regions.contrasts
    return regions.diffuse(values, fidelity * regions.areas, conductances, n_sweeps)


def likeness(first: Floats, second: Floats, width: float = _LOOK_WIDTH) -> Floats:
    """A kernel with heavy tails: far from every example, the nearest ones still decide."""
    kernel = _squared_distances(first, second, width)
    kernel *= kernel
    return np.reciprocal(kernel, out=kernel)


def _squared_distances(first: Floats, second: Floats, offset: float) -> Floats:
    """Return ``offset + |a - b|**2`` for all pairs of rows, as one matrix product."""
    left = np.column_stack([first, (first**2).sum(axis=1) + offset, np.ones(len(first), "f")])
    right = np.column_stack([-2 * second, np.ones(len(second), "f"), (second**2).sum(axis=1)])
    return left @ right.T


def _shares(scores: Floats, marked: Floats) -> Floats:
    """Turn scores into probabilities; a marked region is shared as its marked cells are."""
    totals = marked.sum(axis=0)
    return np.where(totals > 0, marked / np.maximum(totals, 1), _softmax(scores))


def _softmax(scores: Floats) -> Floats:
    return _unit_sum(np.exp(scores - scores.max(axis=0)), axis=0)


def _unit_sum(values: Floats, axis: int) -> Floats:
    return values / values.sum(axis=axis, keepdims=True)
