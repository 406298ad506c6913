"""Fit the weights in segmentation/_cues.py, and print them.

    python -m bench.fit_segmentation

It learns from the tuning half of the benchmark's photographs, whole and cropped so that the object
meets the frame, and from plain drawings. The score of two labels is linear
in the weights, so L-BFGS can raise a smooth IoU of the regions directly.
"""

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_expit

from bench import strokes
from bench.test_segmentation import published
from timedlearn import Segmenter
from timedlearn.segmentation import _cues, _grid

GENERATORS = (strokes.random_strokes, strokes.corner_strokes, strokes.long_strokes)
SIGNS = np.array([1, -1], np.float32)  # the object's score minus the background's
LOG_LOSS_WEIGHT = 0.25  # it keeps the scores calibrated, which IoU alone would not
DRAWN_WEIGHT = 6  # strokes that people drew are few, and count this many times


def pictures():
    """Yield an image, its truth, and several sets of markers for it."""
    drawn = zip(published("sparse")[::2], published("fuller")[::2], strict=True)
    for index, ((image, sparse, truth), (_, fuller, _)) in enumerate(drawn):
        made = [make(truth, (index, seed)) for make in GENERATORS for seed in range(100, 104)]
        yield image, truth, [sparse, fuller] * DRAWN_WEIGHT + made
        rows, columns = np.nonzero(truth == 255)
        above, left = slice(int(np.quantile(rows, 0.7))), slice(int(np.quantile(columns, 0.85)))
        for crop in (above, slice(None)), (slice(None), left):
            part = np.ascontiguousarray(truth[crop])
            yield image[crop], part, [make(part, (index, 200)) for make in GENERATORS]
    for image, markers, truth in map(strokes.drawing, range(80)):
        yield image, truth, [markers]


def cases_of(image, truth, marker_sets):
    """Yield the regions, their marked cells, and their areas of object and background."""
    scene = Segmenter(image)._images[truth.shape].scene
    regions = scene.regions
    of_pixel = _grid.repeat(
        regions.of_cell.reshape(scene.cells), scene.map_block, scene.edges.shape
    )
    areas = [np.bincount(of_pixel.ravel(), truth.ravel() == value) for value in (255, 0)]
    for markers in marker_sets:
        cells = _grid.block_max(markers[None], scene.map_block).ravel()
        yield regions, regions.tally(cells == [[1], [2]]), np.array(areas) / areas[0].sum()


def fit(cases, designs):
    """Return the weights of the columns of `designs`, one (region, term) matrix for each case."""
    X = np.concatenate(designs)
    wanted, unwanted = np.concatenate([areas for *_, areas in cases], axis=1)
    pinned = np.concatenate([8 * np.sign(SIGNS @ marked) for _, marked, _ in cases])
    case = np.repeat(np.arange(len(cases)), [len(design) for design in designs])
    unmix = np.linalg.inv(np.linalg.cholesky(X.T.astype(float) @ X / len(X))).T
    X = X @ unmix  # the cues are alike, and L-BFGS is quick only on uncorrelated ones

    def loss(weights):
        scores = X @ weights + pinned
        p = expit(scores)
        overlap, union = np.bincount(case, p * wanted), 1 + np.bincount(case, p * unwanted)
        log_loss = unwanted @ scores - (wanted + unwanted) @ log_expit(scores)
        slopes = (unwanted * (overlap / union)[case] - wanted) / union[case] * p * (1 - p)
        slopes += LOG_LOSS_WEIGHT * ((wanted + unwanted) * p - wanted)
        return LOG_LOSS_WEIGHT * log_loss - (overlap / union).sum(), slopes @ X

    return unmix @ minimize(loss, np.zeros(X.shape[1]), jac=True, method="L-BFGS-B", tol=1e-6).x


def first_design(regions, marked, framed):
    cues, _, backgrounds = _cues.measure(regions, marked, None, framed)
    of_objects = ((SIGNS * ~backgrounds) @ cues).T
    if not framed:
        return of_objects
    of_backgrounds = np.delete((SIGNS * backgrounds) @ cues, 1, axis=0).T  # they have no geodesic
    bias = (SIGNS * backgrounds) @ _cues.bias_terms(marked)
    return np.hstack([of_objects, of_backgrounds, np.tile(bias, (len(of_objects), 1))])


def main():
    cases = [case for picture in pictures() for case in cases_of(*picture)]
    designs = [first_design(regions, marked, True) for regions, marked, _ in cases]
    weights = fit(cases, designs)
    second_designs = []
    for (regions, marked, _), design in zip(cases, designs, strict=True):
        scores = np.outer([1, 0], design @ weights).astype(np.float32)
        second_designs.append((SIGNS @ _cues.second_pass_terms(regions, scores, marked)).T)
    # No weights can make up for a background that is marked in one corner and must be connected.
    surrounded = [case for case in cases if np.ptp(case[0].places[case[1][1] > 0], 0).min() > 0.5]
    fitted = {
        "CONNECTED": fit(surrounded, [first_design(*case[:2], False) for case in surrounded]),
        "OBJECT": weights[:5],
        "BACKGROUND": np.insert(weights[5:9], 1, 0),
        "BACKGROUND_BIAS": weights[9:],
        "SECOND_PASS": fit(cases, second_designs),
    }
    for name, values in fitted.items():
        print(name, "=", tuple(values.round(2).tolist()))


if __name__ == "__main__":
    main()
