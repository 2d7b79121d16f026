"""What the words in the names of folders, files and arrays mean, in any format."""

import re
from collections.abc import Sequence
from itertools import pairwise

from subgoal_sac.core.instructions import INSTRUCTIONS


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
# A file with one of these in its name is a copy, if the same name without it is there too.
COPY = _any_of("stereo sbs copy backup compressed resized small lowres annotated overlay")
VERB = _any_of(
    "adjust assemble beat bring click close drop dump flip fold grab grasp hang insert lift lock "
    "move open pick place plug pour press pull push put reach remove rotate shake shut slide "
    "stack sweep switch take throw turn unlock unplug unstack wipe"
)
# These say what kind of file it is, and nothing of its task.
FILLER = _any_of(
    "demos demonstrations episodes rollouts trajectories dataset expert success(es|ful)? true "
    "false v mw metaworld"
)
FAILURE = re.compile(
    r"(?<![a-z])(fail(s|ed|ures?)?(?!\W?_?false|=0)|unsuccessful|success(\W?_?false|=0))(?![a-z])",
    re.IGNORECASE,
)
SPLITS = {"train": "train training", "valid": "val valid validation", "test": "test eval"}
WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\dA-Z_]+|\d+")
DATE = r"\d{4}-?\d\d-?\d\d[-_T ]+\d\d[-_:.]?\d\d[-_:.]?\d\d"
NUMBER = rf"{DATE}|\d+(?:\.\d+)?"
# The number in `cam_1` belongs to the camera, but that in `wrist_cam_1` to the episode.
NUMBERED_CAMERA = (
    r"(?:(?<![a-z])(?<![a-z][-_ ])(?:cam|camera|view)[-_ ]?|cam|camera|corner|images|robot)\d+"
)
# Eight to twelve digits that are neither a date nor seconds since 1970, or digits among capitals.
SERIAL = re.compile(
    r"(?!20\d\d[01]\d[0-3]\d|1[5-9]\d{8}$|00)\d{8,12}|(?=(\d*[A-Z]+\d){2})[A-Z\d]{8,16}"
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


def title(part: str) -> str:
    """The task that a file's or folder's name states: `open_the_door_3.mp4` gives three words."""
    stem = re.sub(r"\.[A-Za-z]\w{1,3}$", "", part)
    if stated := re.search(r"(?<![a-z])task=(?!\d)(.+?)(--|$)", stem):  # as OpenVLA names rollouts
        return stated[1].replace("_", " ").casefold()
    found = words(re.sub(r"^[A-Z_]+SCENE\d+_|-goal-(observable|hidden)", "", stem))
    kinds = EPISODE, BATCH, COLOUR, FILLER, CAMERA, FAILURE
    while found and (found[-1].isdigit() or any(kind.fullmatch(found[-1]) for kind in kinds)):
        found.pop()
    while found and (found[0].isdigit() or FILLER.fullmatch(found[0])):
        found.pop(0)
    text = " ".join(found).casefold()
    # `push_left` and `push_right` are more likely two sittings than two tasks.
    has_object = not all(map(PLACE.fullmatch, found[1:]))
    return text if text in INSTRUCTIONS or (has_object and VERB.fullmatch(found[0])) else ""


def are_serial_numbers(labels: Sequence[str]) -> bool:
    """Numbers that lie close together count episodes or seeds instead."""
    numbers = sorted(int(label) for label in labels if label.isdigit())
    apart = all(after - before > 100 for before, after in pairwise(numbers))
    return apart and all(map(SERIAL.fullmatch, labels))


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
