"""What is worked out once for an image, before any marker: its edges, colours and texture.

There are two grids. Markers compete on the *working* grid, which is the image's own unless that
is too large for the time limit. The object map lives on a coarser grid of *cells*, which
`_regions` groups by place and `_palette` by features. Set-up is linear in the image.
"""

import math
from typing import NamedTuple

import numpy as np

from timedlearn._checks import Pixels
from timedlearn.segmentation import _grid
from timedlearn.segmentation._colour import Conversion, to_planes, unit_gain
from timedlearn.segmentation._grid import Planes, Shape

# What an update gets through, with room to spare.
_WORKING_PIXELS_A_SECOND = 2.2e6
_LEAST_WORKING_PIXELS = 2**18
_MAP_CELLS_A_SECOND = 2**18
_LEAST_MAP_CELLS = 2**16

_EDGE_SIGMA = 0.7  # working pixels
_SMOOTHEST = 0.01  # gradients below this are no texture


class Recipe(NamedTuple):
    """How an image is turned into cells. A classifier suits all images made by one recipe."""

    block: Shape  #: image pixels in a working pixel
    map_block: Shape  #: working pixels in a cell
    conversion: Conversion | None = None
    feature_scale: tuple[float, float] | None = None  #: offset and gain of the user's features


class Scene(NamedTuple):
    """An image, made ready for markers."""

    image: Pixels
    features: Pixels | None  #: the user's own
    shape: Shape  #: of the image's pixels, as the user sees it
    recipe: Recipe
    edges: Planes  #: the image's gradient on the working grid, with mean 1
    planes: Planes  #: each cell's colour, or else the user's features
    texture: Planes  #: the logarithm of each cell's mean gradient

    @property
    def grid(self) -> Shape:
        """The image's shape, with three axes."""
        return (1, *self.shape)[-3:]

    @property
    def cells(self) -> Shape:
        """The shape of the map's grid."""
        return self.texture.shape


def choose_grids(shape: Shape, seconds: float) -> Recipe:
    """Begin a recipe, with the finest grids that suit updates of `seconds`."""
    grid = (1, *shape)[-3:]
    block = _grid.block_within(grid, max(_LEAST_WORKING_PIXELS, _WORKING_PIXELS_A_SECOND * seconds))
    working = _grid.coarse_shape(grid, block)
    cells = max(_LEAST_MAP_CELLS, _MAP_CELLS_A_SECOND * min(seconds, 1))
    least_side = 1 if math.prod(working) <= _LEAST_MAP_CELLS else 2
    return Recipe(block, _grid.block_within(working, cells, least_side))


def prepare(
    image: Pixels, features: Pixels | None, shape: Shape, recipe: Recipe, threads: int
) -> Scene:
    """Prepare an image whose pixels have `shape`. What `recipe` leaves open is fitted to it."""
    grid = (1, *shape)[-3:]
    planes, conversion = to_planes(image, grid, recipe.block, threads, recipe.conversion)
    recipe = recipe._replace(conversion=conversion)
    # Blurring lowers the gradient of noise, but widens that of a sharp edge; so take the lesser.
    roughness = _grid.gradient(planes, threads)
    edges = _grid.gradient(_grid.blur(planes, _EDGE_SIGMA, threads), threads)
    edges = _relative(np.minimum(edges, roughness, out=edges))
    if features is None:
        planes = _grid.shrink(planes, recipe.map_block, threads)
        roughness = _grid.shrink(roughness[None], recipe.map_block, threads)[0]
    else:
        scale = recipe.feature_scale or (features.low, unit_gain(features))
        recipe = recipe._replace(feature_scale=scale)
        both = _grid.nest(recipe.block, recipe.map_block)
        planes = _grid.average(features.values.reshape(*grid, -1), both, threads, *scale)
        roughness = _grid.gradient(planes, threads)
    return Scene(image, features, shape, recipe, edges, planes, np.log(roughness + _SMOOTHEST))


def _relative(edges: Planes) -> Planes:
    mean = float(edges.mean())
    if not math.isclose(mean, 0, abs_tol=1e-12):
        edges /= mean
    return edges
