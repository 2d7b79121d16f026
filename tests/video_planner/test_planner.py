import json
import signal
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from PIL import Image

from subgoal_sac.config import Config, PlannerConfig
from subgoal_sac.core import stopping
from subgoal_sac.core.errors import UserError
from subgoal_sac.core.records import Clips
from subgoal_sac.video_planner import planner_folder
from subgoal_sac.video_planner.adapter import Adapter
from subgoal_sac.video_planner.guard import Guard
from subgoal_sac.video_planner.outside import as_frames, load_planner
from subgoal_sac.video_planner.text import nearest_text

pytestmark = pytest.mark.slow

CPU = torch.device("cpu")
RNG = np.random.default_rng(0)


def sliding_square(row):
    clip = np.full((3, 32, 32, 3), 60, np.uint8)
    for time, frame in enumerate(clip):
        frame[row : row + 8, 8 * time : 8 * time + 8] = 250
    return clip


CLIPS = Clips(np.stack([sliding_square(row) for row in (0, 12, 24)]), [""] * 3)


def settings(updates):
    return Config(planner={"width": 16, "updates": updates}, diffusion={"updates": 5 * updates})


def test_plans_follow_from_the_first_frame_at_any_size(tmp_path):
    clips = Clips(np.stack([sliding_square(row) for row in range(25)]), [""] * 25)
    planner = planner_folder.train(clips, settings(150), CPU, tmp_path)
    for clip in (*CLIPS.frames, CLIPS.frames[0].repeat(2, 1).repeat(2, 2)):
        plan = planner.plan(clip[0], "", RNG)
        np.testing.assert_array_equal(plan[0], clip[0])
        standing_still = np.square(clip.astype(float) - clip[0]).mean()
        assert np.square(plan.astype(float) - clip).mean() < standing_still / 4


def test_stopped_training_goes_on_exactly_and_is_not_repeated(tmp_path, monkeypatch):
    monkeypatch.setattr(planner_folder, "ROUND", 2)
    whole, rounds = planner_folder.train(CLIPS, settings(6), CPU, tmp_path / "whole"), []

    def watch(_, updates):
        rounds.append(updates)
        if updates == 4:
            signal.raise_signal(signal.SIGTERM)

    stopping.install()
    with pytest.raises(stopping.Stopped):
        planner_folder.train(CLIPS, settings(6), CPU, tmp_path / "stopped", watch)
    stopping.received.clear()
    assert not (tmp_path / "stopped" / planner_folder.MANIFEST).exists()
    for _ in range(2):
        resumed = planner_folder.train(CLIPS, settings(6), CPU, tmp_path / "stopped", watch)
        weights = (each.tasks[""].frame_model.state_dict() for each in (resumed, whole))
        torch.testing.assert_close(*weights, atol=0, rtol=0)
    assert rounds == [2, 4, 6]


def test_text_decides_where_the_same_frame_goes(tmp_path):
    right = sliding_square(0)
    clips = Clips(np.stack([right, right.swapaxes(1, 2)]), ["faucet open", "faucet close"])
    planner_folder.train(clips, settings(40), CPU, tmp_path)
    planner = load_planner(PlannerConfig(source=str(tmp_path)), 3, CPU)
    for index, text in enumerate(["open the faucet", "close the faucet"]):
        errors = np.square(clips.frames - planner.plan(right[0], text, RNG).astype(float))
        assert errors[index].mean() < errors[1 - index].mean() / 2


def test_other_words_find_their_task_and_other_matters_are_refused():
    encoder = PlannerConfig().text_encoder
    known = ["faucet open", "faucet close", "hammer", "handle press"]
    asked = {
        "turn on the tap": 0,
        "swing the handle to start the water": 0,
        "shut the water valve": 1,
        "hit the nail": 2,
        "lower the handle": 3,
    }
    assert {text: nearest_text(encoder, known, text) for text in asked} == asked
    with pytest.raises(UserError, match="must ask for one of"):
        nearest_text(encoder, known, "recite a sonnet")


def test_the_guard_names_each_fault():
    clip = np.full((5, 32, 32, 3), 60, np.uint8)
    for time, frame in enumerate(clip):
        frame[:8, 6 * time : 6 * time + 8] = 250
    noise = np.concatenate([clip[:1], 255 - clip[1:]])
    plans = clip, clip[[0] * 5], noise, clip[[0, 4, 3, 2, 1]]
    faults = [Guard(clip[None]).fault(plan) for plan in plans]
    assert faults == ["", "no_progress", "far", "wrong_order"]


def test_the_adapter_undoes_a_distortion():
    real = RNG.normal(size=(41, 2, 3))
    blurred = 0.3 * real[..., ::-1] + 5
    np.testing.assert_allclose(Adapter.fit(blurred[1:], real[1:])(blurred[0]), real[0], atol=0.05)


def test_outside_videos_are_converted_or_refused():
    clip = CLIPS.frames[0]
    signed = torch.from_numpy(clip / 127.5 - 1).permute(0, 3, 1, 2)[None]
    for video in (clip / 255, signed, clip.astype(float), [*map(Image.fromarray, clip)]):
        np.testing.assert_array_equal(as_frames(video), clip)
    for video, message in ((clip[0], "shape"), (clip * np.nan, "values"), (clip * 9.0, "values")):
        with pytest.raises(ValueError, match=message):
            as_frames(video)
    config = PlannerConfig(source="users_code:fade")
    plan = load_planner(config, 8, CPU).plan(clip[0], "go", RNG)
    assert (plan.shape, plan[:, -1, -1, 0].tolist()[::7]) == ((8, 32, 32, 3), [60, 255])
    with pytest.raises(UserError, match="7 frames, but sample_per_seq=9 needs 8"):
        load_planner(config, 9, CPU).plan(clip[0], "go", RNG)


def test_an_avdc_folder_is_pointed_to_the_example_which_fits_a_stand_in(tmp_path, monkeypatch):
    (tmp_path / "model-24.pt").touch()
    with pytest.raises(UserError, match=r"examples/extending/avdc_planner\.py"):
        load_planner(PlannerConfig(source=str(tmp_path)), 8, CPU)

    def pred_video(model, frame, text):
        assert (model, frame.shape) == ((str(tmp_path), 24), (128, 128, 3))
        return np.stack([frame // step for step in range(1, 9)]).transpose(0, 3, 1, 2)

    avdc = SimpleNamespace(get_video_model=lambda *given: given, pred_video=pred_video)
    monkeypatch.setitem(sys.modules, "flowdiffusion.inference_utils", avdc)
    monkeypatch.setenv("AVDC_CHECKPOINT", str(tmp_path / "model-24.pt"))
    planner = load_planner(PlannerConfig(source="avdc_planner:draw"), 8, CPU)
    assert planner.plan(CLIPS.frames[0, 0], "go", RNG)[:3, -1, -1, 0].tolist() == [60, 30, 20]


def test_a_real_diffusers_pipeline_plans(tmp_path):
    """Stable Video Diffusion's own classes, tiny and with random weights."""
    import diffusers
    import transformers

    vision = {"hidden_size": 8, "intermediate_size": 8, "projection_dim": 8, "patch_size": 112}
    diffusers.StableVideoDiffusionPipeline(
        vae=diffusers.AutoencoderKLTemporalDecoder(block_out_channels=[32], layers_per_block=1),
        unet=diffusers.UNetSpatioTemporalConditionModel(
            down_block_types=["DownBlockSpatioTemporal"],
            up_block_types=["UpBlockSpatioTemporal"],
            block_out_channels=[32],
            num_attention_heads=2,
            layers_per_block=1,
            cross_attention_dim=8,
            addition_time_embed_dim=8,
            projection_class_embeddings_input_dim=24,
        ),
        image_encoder=transformers.CLIPVisionModelWithProjection(
            transformers.CLIPVisionConfig(**vision, num_hidden_layers=1, num_attention_heads=1)
        ),
        scheduler=diffusers.EulerDiscreteScheduler(),
        feature_extractor=transformers.CLIPImageProcessor(),
    ).save_pretrained(tmp_path)
    options = {"height": 16, "width": 16, "num_frames": 5, "num_inference_steps": 2}
    config = PlannerConfig(source=str(tmp_path), pipeline_options=json.dumps(options))
    planner, frame = load_planner(config, 3, CPU), CLIPS.frames[0, 0]
    first, again, other = (planner.plan(frame, "", np.random.default_rng(s)) for s in (0, 0, 1))
    assert first.shape == (3, 32, 32, 3)
    assert (first == again).all() and (first != other).any()


def test_the_command_trains_samples_and_scores(cli, tiny):
    flags = ["--env_name=door-open", *(flag for flag in tiny if flag.startswith("--config"))]
    assert cli("planner", "train", "--out=mine", *flags).code == 0
    assert list(Path("mine/tb").iterdir())
    assert "already holds" in cli("planner", "train", "--out=mine", *flags).err
    flags += ["--planner=mine", "--episodes=1"]
    assert cli("planner", "sample", "--out=samples", *flags).code == 0
    assert Image.open("samples/door-open_0.png").size == (8 * 64, 2 * 64)
    assert Image.open("samples/door-open_0.gif").n_frames == 8
    scores = json.loads(cli("planner", "score", "--json", *flags).out)["tasks"]["door-open"]
    assert scores["generated"]["psnr"] > scores["first_frame"]["psnr"]
    assert scores["nearest_demo"]["feature_distance"] < scores["first_frame"]["feature_distance"]
