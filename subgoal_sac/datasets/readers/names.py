"""What the words in the names of folders, files and arrays mean, in any format."""

import re
from collections.abc import Sequence


def _any_of(choices: str) -> re.Pattern[str]:
    return re.compile("|".join(choices.split()), re.IGNORECASE)


EPISODE = _any_of("ep eps episode demo demonstration traj trajectory trial take rollout")
BATCH = _any_of("batch chunk day group part run scene seed session shard task variation")
FRAME = _any_of("frame step t time timestep")
ASIDE = _any_of(
    "depths? disparity masks? seg segs segmentations? semantics? normals flow pointclouds? pcd "
    "xyz labels thumbs? thumbnails? previews?"
)
# Words for pictures as such, which tell no camera from another.
COLOUR = _any_of(
    "rgb rgba rgbd colou?rs? im imgs? images? pixels frames? videos? obs observations? vision "
    "sensor data"
)
CAMERA = _any_of(
    "(web)?cams? cameras? (agent|bird|front|gallery|robot|side|top)?view wrist overhead shoulder "
    "corner pov realsense zed kinect"
)
# These name a camera only if nothing else stands beside them: `left` does, `push_left` does not.
PLACE = _any_of(
    "front back rear behind side left right top bottom high low head base hand arm gripper eye in "
    "robot ego exo exterior external static third person main"
)
FAILURE = re.compile(r"(?<![a-z])(fail(s|ed|ures?)?|unsuccessful|success\W?_?false)(?![a-z])", re.I)
SPLITS = {"train": "train training", "valid": "val valid validation", "test": "test eval"}
WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\dA-Z_]+|\d+")
DATE = r"\d{4}-?\d\d-?\d\d[-_T ]+\d\d[-_:.]?\d\d[-_:.]?\d\d"
NUMBER = rf"{DATE}|\d+(?:\.\d+)?"
# The number in `cam_1` belongs to the camera, but that in `wrist_cam_1` to the episode.
NUMBERED_CAMERA = (
    r"(?:(?<![a-z])(?<![a-z][-_ ])(?:cam|camera|view)[-_ ]?|cam|camera|corner|images|robot)\d+"
)
MAX_CAMERAS = 12
NUMBERED_EPISODE = re.compile(rf"(?<![a-z])(?:{EPISODE.pattern})[-_ =]?(?:{NUMBER})", re.I)


def words(name: str) -> list[str]:
    """`behindGripper_2` gives behind, Gripper and 2."""
    return WORD.findall(name)


def parts(path: str) -> list[str]:
    """Folders, the file, and the groups inside a file, which follow a colon."""
    return re.split("[/:]", path)


def ends_with(text: str, *kinds: re.Pattern[str]) -> bool:
    return any(kind.fullmatch(word) for word in words(text)[-1:] for kind in kinds)


def is_aside(name: str) -> bool:
    """Whether it names depth, masks, thumbnails or the like."""
    return any(map(ASIDE.fullmatch, words(name)))


def is_failure(name: str) -> bool:
    return bool(FAILURE.search(name))


def split_of(part: str) -> str:
    stem = part.partition(".")[0].casefold()
    return next((split for split, forms in SPLITS.items() if stem in forms.split()), "")


def mentions_camera(name: str) -> bool:
    return any(map(CAMERA.fullmatch, words(name)))


def is_camera_word(word: str) -> bool:
    return bool(CAMERA.fullmatch(word) or PLACE.fullmatch(word))


def is_camera(name: str) -> bool:
    """Whether it names a camera and nothing else."""
    telling = [word for word in words(name) if not (word.isdigit() or COLOUR.fullmatch(word))]
    return bool(telling) and all(map(is_camera_word, telling))


def trimmed(name: str, spare: Sequence[str] = ()) -> str:
    """A camera's name without the words round it: `front_rgb` and `front_ep` give `front`."""
    telling = [
        found
        for found in WORD.finditer(name)
        if name[found.end() :][:1].isdigit()  # as in Bridge's `images0`
        or not (found[0] in spare or any(k.fullmatch(found[0]) for k in (COLOUR, EPISODE, FRAME)))
    ]
    return name[telling[0].start() : telling[-1].end()] if telling else ""


def some(items: Sequence[object], shown: int = 3) -> str:
    """A list short enough for a message."""
    rest = f" and {len(items) - shown} more" if len(items) > shown else ""
    return ", ".join(map(str, items[:shown])) + rest
