"""What a cut-out needs of an image before any marker: its edges and its regions.

There are two grids. Markers compete on the *working* grid, which is the image's own unless that
is too large for the time limit. The object map lives on a coarser grid of *cells*, which
`_regions` groups. Set-up is linear in the image.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from timedlearn._checks import Shape
from timedlearn._runtime import Cost, run
from timedlearn.segmentation import _forest, _grid
from timedlearn.segmentation._channels import Scaling
from timedlearn.segmentation._grid import ALWAYS_WHOLE, PIXEL, Planes
from timedlearn.segmentation._native import _planes
from timedlearn.segmentation._regions import Regions, find_regions

_FOREST_SHARE = 0.2  # of the time limit; the map and the refinement take the rest
_FEWEST_CELLS, _MOST_CELLS = 2**16, 2**18  # for a map coarser than the working grid
_EDGE_SIGMA = 0.7  # working pixels
_SMOOTHEST = 0.01  # gradients below this are no texture
_CHROMA_GAIN = 2.0  # shading changes lightness within an object, and hue far less


class Scene(NamedTuple):
    values: NDArray[Any]  #: the image, as (z, y, x, channel)
    gains: Any  #: which make its channels comparable
    block: Shape  #: image pixels in a working pixel
    map_block: Shape  #: working pixels in a cell
    edges: Planes  #: the image's gradient on the working grid, with mean 1
    regions: Regions  #: None if the image is one cell, which holds one label and needs no map

    @property
    def cells(self) -> Shape:
        return _grid.coarse_shape(self.edges.shape, self.map_block)


def prepare(
    image: tuple[NDArray[Any], Scaling],
    features: tuple[NDArray[Any], Scaling] | None,
    seconds: float,
    threads: int,
) -> Scene:
    """Prepare for updates of `seconds`. The user's `features` take the place of the colours."""
    values, scaling = image
    block = _affordable_block(values.shape[:3], _FOREST_SHARE * seconds)
    planes = _comparable(values, scaling, block, threads)
    is_small = planes[0].size <= _FEWEST_CELLS
    most_cells = max(_FEWEST_CELLS, min(_MOST_CELLS, planes[0].size // 4))
    map_block = PIXEL if is_small else _grid.block_within(planes.shape[1:], most_cells, 2)
    # Blurring lowers the gradient of noise, but widens that of a sharp edge; so take the lesser.
    roughness = _grid.gradient(planes, threads)
    edges = _grid.gradient(_grid.blur(planes, _EDGE_SIGMA, threads), threads)
    np.minimum(edges, roughness, out=edges)
    edges /= max(edges.mean(), 1e-12)
    if features is None:
        planes = _grid.shrink(planes, map_block, threads)
        roughness = _grid.shrink(roughness[None], map_block, threads)[0]
    else:
        planes = _comparable(*features, _grid.nest(block, map_block), threads)
        roughness = _grid.gradient(planes, threads)
    regions: Any = None
    if roughness.size > 1:
        regions = find_regions(planes, np.log(roughness + _SMOOTHEST))
    gains = scaling.gains if scaling.projection is None else abs(scaling.projection[:-1]).max(1)
    return Scene(values, gains, block, map_block, edges, regions)


def _affordable_block(grid: Shape, seconds: float) -> Shape:
    """Time a small forest, to find the finest grid whose forest takes `seconds`."""
    if math.prod(grid) <= ALWAYS_WHOLE or seconds == math.inf:
        return PIXEL
    cost, noise = Cost(), np.random.default_rng(0).integers(4096, size=(1, 256, 256), dtype="u2")
    with cost.measuring(noise.size):
        _forest.grow(noise, noise == 0)
    return _grid.block_within(grid, max(ALWAYS_WHOLE, cost.within(seconds, math.prod(grid))))


def _comparable(values: NDArray[Any], scaling: Scaling, block: Shape, threads: int) -> Planes:
    """Return planes in which distances are meaningful: Lab for RGB, and else a range of 1 each."""
    planes = scaling.planes(values, block, threads)
    for plane in planes[3 * scaling.is_colour :]:
        plane -= plane.min()
        plane /= plane.max() or 1
    if scaling.is_colour:
        rgb = np.clip(planes[:3], 0, 1, out=planes[:3]).reshape(3, -1)
        run(_planes.to_lab, rgb.shape[1], _grid.GRAIN // 4, threads, rgb)
        planes[1:3] *= _CHROMA_GAIN
    return planes
