"""A diffusion model of given paths, without a frame model."""

import numpy as np

from subgoal_sac.core.hardware import CPU
from subgoal_sac.core.plans import Situation
from subgoal_sac.video_planner.diffusion import schedule
from subgoal_sac.video_planner.diffusion_training import fit_diffusion
from subgoal_sac.video_planner.planner import Generative, Knowledge


def sampler(prior, updates, device=CPU):
    """From a pose, keypoints and the rest of a situation, to sampled waypoints."""
    rng = np.random.default_rng(0)
    space, network = fit_diffusion(prior, updates, rng, device)

    def sample(pose, keypoints, velocity=0, progress=None, steps=8):
        model = Generative(
            Knowledge(prior, space, None, None), network.denoise, None, schedule(steps), 0.3
        )
        seen = pose, velocity + 0 * pose, keypoints, np.ones(len(keypoints), bool)
        return model.sample(Situation(None, None, *seen, progress=progress), rng)[0]

    return sample
