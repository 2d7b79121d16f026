"""An episode on disk, in any format. Nothing large is read until it is asked for."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from subgoal_sac.core.arrays import Array
from subgoal_sac.core.errors import UserError, first_line
from subgoal_sac.core.records import States

MAX_SIDE = 8192
MAX_FRAMES = 20_000
MAX_EPISODE_BYTES = 8 * 2**30
MAX_COLUMNS = 256  # of an array that may hold proprioception
UNNAMED = "video"  # the camera of a file that names none
LFS_POINTER = b"version https://git-lfs"
MAX_POINTER_BYTES = 1024


@dataclass(frozen=True)
class View:
    """One camera's recording of one episode."""

    count: Callable[[], int]  # it also checks what is quick to check
    frames: Callable[[], Iterator[Array]]  # upright RGB uint8, of any size


@dataclass(frozen=True)
class Source:
    name: str  # it begins with the episode's path
    views: Mapping[str, View]  # by camera
    actions: Callable[[], Array] | None = None  # row t leads from frame t to the next
    states: Callable[[], States] | None = None
    low_dim: Callable[[], Array] | None = None
    tables: Callable[[], dict[str, Array]] | None = None  # [time, columns] that may hold poses
    rows: int = 0  # of states or actions: the length of an episode without frames
    task: str = ""  # as `--env_name` would name it
    text: str = ""  # the instruction
    title: str = ""  # a name in its path that reads as an instruction, perhaps cut short
    bddl: str = ""  # the name of LIBERO's task file
    failed: bool = False
    splits: frozenset[str] | None = None  # those that it is in, if its set has any
    damage: str = ""  # the message that says why it cannot be read

    def length(self, cameras: Sequence[str] = ()) -> int:
        """Counts the frames of `cameras`, or else of the first one."""
        if self.damage:
            raise UserError(self.damage)
        with reading(self.name):
            counts = {name: self.views[name].count() for name in cameras or list(self.views)[:1]}
            if len(set(counts.values())) > 1:
                found = ", ".join(f"{name} has {count}" for name, count in counts.items())
                raise ValueError(f"its cameras differ in their number of frames: {found}")
            count = max(counts.values(), default=self.rows)
            if not 2 <= count <= MAX_FRAMES:
                raise ValueError(f"an episode needs 2 to {MAX_FRAMES:,} frames, not {count:,}")
        return count


def stored_cameras(sources: Iterable[Source]) -> list[str]:
    return list(dict.fromkeys(camera for source in sources for camera in source.views))


@contextmanager
def reading(name: str | Path) -> Iterator[None]:
    """Names the file in any error. Each format's library has its own kinds."""
    try:
        yield
    except UserError:
        raise
    except Exception as error:
        check_downloaded(Path(name))
        lacks = "it lacks " if isinstance(error, KeyError) else ""
        raise UserError(f"Cannot read {name}: {lacks}{first_line(error)}") from None


def unless_damaged(path: Path, read: Callable[[Path], Iterable[Source]]) -> list[Source]:
    """A file's episodes, or one that stands for its fault, so that the other files still count."""
    try:
        with reading(path):
            return list(read(path))
    except UserError as error:
        return [Source(str(path), {}, damage=str(error))]


def is_lfs_pointer(path: Path) -> bool:
    small = path.is_file() and path.stat().st_size < MAX_POINTER_BYTES
    return small and path.read_bytes().startswith(LFS_POINTER)


def check_downloaded(path: Path) -> None:
    if is_lfs_pointer(path):
        raise UserError(
            f"{path} is a Git LFS pointer, not the file. Run `git lfs pull` in its repository."
        )


def check_size(height: int, width: int) -> None:
    if not 0 < min(height, width) <= max(height, width) <= MAX_SIDE:
        raise ValueError(f"its frames are {width}x{height}, and a side may be 1 to {MAX_SIDE}")
