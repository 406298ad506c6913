from typing import Any

from numpy.typing import NDArray

N_BUCKETS: int

def hash_words(texts: list[bytes], tokens: NDArray[Any], bounds: NDArray[Any]) -> None: ...
def score_tokens(
    tokens: NDArray[Any],
    bounds: NDArray[Any],
    slots: NDArray[Any],
    rarity: NDArray[Any],
    weights: NDArray[Any],
    scores: NDArray[Any],
) -> None: ...
