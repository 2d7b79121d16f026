"""An embedding for the reward: where the blue finger of `my_simulator` is in the picture.

--config.embedding.source=my_embedding:finger
"""

import numpy as np
from numpy.typing import NDArray


def finger(frames: NDArray[np.uint8]) -> NDArray[np.float64]:
    blueness = (frames[..., 2].astype(float) - frames[..., 0] - 20).clip(1e-6)
    places = np.indices(frames.shape[1:3])
    return np.einsum("bhw,dhw->bd", blueness / blueness.sum((1, 2), keepdims=True), places)
