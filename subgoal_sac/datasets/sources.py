"""An episode on disk, in any format. Nothing large is read until it is asked for."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass

from subgoal_sac.errors import UserError, first_line
from subgoal_sac.records import Array, States

MAX_SIDE = 8192
MAX_FRAMES = 20_000
UNNAMED = "video"  # the camera of a file that names none

View = Callable[[], Iterator[Array]]


@dataclass(frozen=True)
class Source:
    name: str
    count: Callable[[], int]  # of frames or states; it also checks what is quick to check
    views: Mapping[str, View]  # by camera: upright RGB frames of any size
    actions: Callable[[], Array] | None = None  # row t leads from frame t to the next
    states: Callable[[], States] | None = None
    task: str = ""  # as `--env_name` would name it
    text: str = ""
    low_dim: Callable[[], Array] | None = None

    def length(self) -> int:
        with reading(self.name):
            count = self.count()
            if not 2 <= count <= MAX_FRAMES:
                raise ValueError(f"an episode needs 2 to {MAX_FRAMES:,} frames, not {count:,}")
        return count


@contextmanager
def reading(name: object) -> Iterator[None]:
    """Names the file in any error. Each format's library has its own kinds."""
    try:
        yield
    except UserError:
        raise
    except KeyError as error:
        raise UserError(f"Cannot read {name}: it lacks {first_line(error)}") from None
    except Exception as error:
        raise UserError(f"Cannot read {name}: {first_line(error)}") from None


def check_size(height: int, width: int) -> None:
    if not 0 < min(height, width) <= max(height, width) <= MAX_SIDE:
        raise ValueError(f"its frames are {width}x{height}, and a side may be 1 to {MAX_SIDE}")
