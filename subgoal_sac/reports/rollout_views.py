"""What a run's page shows of one episode: what the robot saw, beside what it had planned."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from subgoal_sac.core.arrays import Array
from subgoal_sac.core.plans import Event
from subgoal_sac.reports.inline_media import GREEN, ORANGE, picture_link, plot_link, video_link
from subgoal_sac.runs.evidence import FilmedEpisode
from subgoal_sac.runs.media import with_keypoints

REASONS = {
    Event.STRAYED: "an object left the plan",
    Event.STALLED: "the hand stalled",
    Event.RAN_OUT: "the plan ran out",
}
SHOWN_REPLANS = 4


def rollout_view(rollout: FilmedEpisode, solved: bool) -> dict[str, Any]:
    frames, subgoals = np.split(rollout.video, 2, axis=2)
    seen = np.stack(list(map(with_keypoints, frames, rollout.seen, rollout.expected)))
    wanted = [with_keypoints(f, planned=k) for f, k in zip(subgoals, rollout.wanted, strict=True)]
    video, steps = np.concatenate([seen, wanted], axis=2), rollout.progress[0].astype(int)
    replans = np.flatnonzero([Event(event).needs_plan for event in rollout.events])
    furthest = np.flatnonzero(rollout.subgoals == rollout.subgoals.max())[-1]
    return {
        "solved": solved,
        "video": video_link(video),
        "plan": picture_link(np.hstack([*rollout.plan])),
        "progress": plot_link(lambda axes: _progress(axes, rollout, replans, solved), (3.6, 2.2)),
        "stall": {
            "step": steps[furthest],
            "subgoal": rollout.subgoals[furthest],
            "picture": picture_link(video[furthest]),
        },
        "replan_count": len(replans),
        "replans": [
            {
                "step": steps[time],
                "reason": REASONS[Event(rollout.events[time])],
                "picture": picture_link(seen[time]),
            }
            for time in replans[:SHOWN_REPLANS]
        ],
    }


def _progress(axes: Axes, rollout: FilmedEpisode, replans: Array, solved: bool) -> None:
    axes.plot(*rollout.progress, color=GREEN if solved else ORANGE, clip_on=False)
    if len(replans):
        axes.vlines(rollout.progress[0, replans], 0, 1, "grey", "dashed", label="A new plan")
        axes.legend(fontsize="small")
    axes.set(xlabel="Simulator step", ylabel="Progress along the plan", ylim=(0, 1))
