"""Task names, and what follows from them, known without importing a simulator."""

import re
from dataclasses import dataclass
from enum import Enum

from subgoal_sac.core import robotwin_files
from subgoal_sac.core.errors import UserError, suggest

METAWORLD_TASKS = """
assembly basketball bin-picking box-close button-press-topdown button-press-topdown-wall
button-press button-press-wall coffee-button coffee-pull coffee-push dial-turn disassemble
door-close door-lock door-open door-unlock drawer-close drawer-open faucet-close faucet-open
hammer hand-insert handle-press-side handle-press handle-pull-side handle-pull lever-pull
peg-insert-side peg-unplug-side pick-out-of-hole pick-place pick-place-wall plate-slide-back-side
plate-slide-back plate-slide-side plate-slide push-back push push-wall reach reach-wall
shelf-place soccer stick-pull stick-push sweep-into sweep window-close window-open
""".split()  # noqa: SIM905
ROBOSUITE_TASKS = """
Door Lift NutAssembly NutAssemblyRound NutAssemblySingle NutAssemblySquare PickPlace PickPlaceBread
PickPlaceCan PickPlaceCereal PickPlaceMilk PickPlaceSingle Stack ToolHang TwoArmHandover TwoArmLift
TwoArmPegInHole TwoArmTransport Wipe
""".split()  # noqa: SIM905
MIMICGEN_TASK = re.compile(r"[A-Z][A-Za-z]+_[DO]\d")
LIBERO_STEP_LIMITS = {
    "libero_spatial": 220,
    "libero_object": 280,
    "libero_goal": 300,
    "libero_10": 520,
    "libero_90": 400,
}
LIBERO_TASKS = [
    f"{suite}/{index}"
    for suite in LIBERO_STEP_LIMITS
    for index in range(90 if suite == "libero_90" else 10)
]
LISTED_TASKS = [*METAWORLD_TASKS, *ROBOSUITE_TASKS, *LIBERO_TASKS]
FUNCTION_TASK = "gym/own"  # of a run whose envs a function made
ROBOT, TASK_CONFIG = "Panda", "demo_clean"  # robosuite's and RoboTwin's, unless they are set
STEP_LIMIT = 200
ROBOMIMIC_STEP_LIMITS = {
    "NutAssemblySquare": 400,
    "PickPlaceCan": 400,
    "ToolHang": 700,
    "TwoArmTransport": 700,
}
MIMICGEN_STEP_LIMIT = 400
MIMICGEN_LONGER_LIMITS = {
    "CoffeePreparation": 800,
    "HammerCleanup": 500,
    "Kitchen": 800,
    "MugCleanup": 500,
    "NutAssembly": 500,
    "PickPlace": 1000,
    "ThreePieceAssembly": 500,
}


class Body(Enum):
    """How a simulator lays out its proprioception and its actions."""

    HAND = "a position, and then a gripper"
    HAND_WITH_WRIST = "a position, an orientation, and then a gripper"
    UNKNOWN = "calibration must find out"


@dataclass(frozen=True)
class Family:
    title: str
    adapter: str  # module:class, in `envs`
    camera: str
    wrist_cameras: str = ""
    package: str = ""  # and the extra of the same name that installs it
    draws_states: bool = False
    turned_cameras: tuple[str, ...] = ()  # mounted upside down, so we turn their picture
    body: Body = Body.UNKNOWN
    robot: str = ""  # its only one, if that is known


METAWORLD = Family(
    "Meta-World",
    "metaworld:MetaWorld",
    "corner4",
    "gripperPOV",
    turned_cameras=("corner", "corner2", "corner3", "corner4"),
    body=Body.HAND,
    robot="Sawyer",
)
ROBOSUITE = Family(
    "robosuite",
    "robosuite:Robosuite",
    "agentview",
    "robot0_eye_in_hand",
    "robosuite",
    draws_states=True,
    body=Body.HAND_WITH_WRIST,
)
LIBERO = Family(
    "LIBERO",
    "libero:Libero",
    "agentview",
    "robot0_eye_in_hand",
    "libero",
    draws_states=True,
    body=Body.HAND_WITH_WRIST,
    robot="Panda",
)
ROBOTWIN = Family("RoboTwin", "robotwin:RoboTwin", "head_camera", "left_camera,right_camera")
GYM = Family("Gymnasium envs", "gym:Gym", "render")
DRAWN_BY_US = [METAWORLD, ROBOSUITE, LIBERO]
# The config keys that only some simulators read.
KEY_TAKERS = {
    "env.robot": [ROBOSUITE],
    "env.initial_states": [ROBOSUITE, LIBERO],
    "env.task_config": [ROBOTWIN],
    "env.proprio": [GYM],
    "env.kwargs": [GYM],
    "render.goal_markers": DRAWN_BY_US,
}


def family(name: str) -> Family:
    """The simulator that a canonical name belongs to."""
    prefix = name.partition("/")[0]
    if prefix in LIBERO_STEP_LIMITS:
        return LIBERO
    return {"gym": GYM, "robotwin": ROBOTWIN}.get(
        prefix, ROBOSUITE if name[0].isupper() else METAWORLD
    )


def known_as(name: str) -> str:
    """The canonical name of a listed task, or else nothing."""
    task = re.sub(r"-v[23]$", "", name)
    return task if task in LISTED_TASKS or MIMICGEN_TASK.fullmatch(task) else ""


def same_scene(first: str, second: str) -> bool:
    """MimicGen's variants of a task differ only in their starts."""
    return len({re.sub(r"_[DO]\d$", "", name) for name in (first, second)}) == 1


def canonical_name(name: str) -> str:
    task = name.strip()
    if re.fullmatch(r"gym/\S+|robotwin/[a-z]\w*", task):
        return task
    if not (task := known_as(task)):
        examples = " Give a task such as door-open, Lift, libero_goal/3 or gym/ID."
        raise UserError(f"Unknown env_name '{name}'.{suggest(name, LISTED_TASKS) or examples}")
    return task


def canonical_names(names: str) -> str:
    """Checks a list, with commas, of tasks that one policy is to learn."""
    found = [canonical_name(name) for name in names.split(",")]
    if len(set(found)) < len(found) or len(set(map(family, found))) > 1:
        raise UserError(f"The tasks {names} must differ from each other, and share a simulator.")
    return ",".join(found)


def expand_suites(names: str) -> list[str]:
    """Canonical names, with each of LIBERO's suites standing for all of its tasks."""
    expanded = [
        task
        for name in names.split(",")
        for task in [t for t in LIBERO_TASKS if t.startswith(f"{name.strip()}/")] or [name]
    ]
    return list(dict.fromkeys(map(canonical_name, expanded)))


def arms(name: str) -> int:
    return 2 if name.startswith("TwoArm") or family(name) == ROBOTWIN else 1


def step_limit(name: str) -> int:
    """The limit of the benchmark that the task is known from."""
    suite, _, task = name.partition("/")
    if family(name) == ROBOTWIN:
        return robotwin_files.step_limit(task)
    if MIMICGEN_TASK.fullmatch(name):
        return MIMICGEN_LONGER_LIMITS.get(name.partition("_")[0], MIMICGEN_STEP_LIMIT)
    return (LIBERO_STEP_LIMITS | ROBOMIMIC_STEP_LIMITS).get(suite, STEP_LIMIT)


def body(name: str) -> Body:
    """Two arms, and Wipe's arm without a gripper, are laid out otherwise than their simulator's."""
    return Body.UNKNOWN if name.startswith(("TwoArm", "Wipe")) else family(name).body


def in_words(name: str) -> str:
    """`door-open` as "door open", `PickPlaceCan` as "pick place can"."""
    stem = re.sub(r"(_[DO]\d|-v\d+)$", "", re.split("[/:]", name)[-1])
    return re.sub(r"[-_]|(?<=[a-z])(?=[A-Z])", " ", stem).lower()
