"""Each family of outside video models, from its own classes, tiny and with random weights."""

import json
import sys

import diffusers
import numpy as np
import pytest
import tokenizers
import torch
import transformers

from subgoal_sac.config import PlannerConfig
from subgoal_sac.core.errors import UserError
from subgoal_sac.video_planner import outside

pytestmark = pytest.mark.slow

CPU = torch.device("cpu")
FRAME = np.full((32, 32, 3), 200, np.uint8)


def text_parts(model=transformers.T5EncoderModel):
    words = tokenizers.models.WordLevel({"<pad>": 0, "open": 1}, unk_token="<pad>")
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizers.Tokenizer(words), pad_token="<pad>"
    )
    config = model.config_class(vocab_size=2, d_model=8, d_kv=4, d_ff=8, num_layers=1, num_heads=2)
    return {"tokenizer": tokenizer, "text_encoder": model(config)}


def wan(kind, in_channels, **options):
    vae = diffusers.AutoencoderKLWan(base_dim=3, dim_mult=[1, 1, 1, 1], num_res_blocks=1)
    sizes = {"attention_head_dim": 12, "text_dim": 8, "freq_dim": 8, "ffn_dim": 8}
    transformer = diffusers.WanTransformer3DModel(
        in_channels=in_channels, num_attention_heads=1, num_layers=1, **sizes
    )
    scheduler = diffusers.FlowMatchEulerDiscreteScheduler()
    text = text_parts(transformers.UMT5EncoderModel)
    return kind(vae=vae, transformer=transformer, scheduler=scheduler, **text, **options)


def ltx():
    vae = diffusers.AutoencoderKLLTXVideo(
        latent_channels=8,
        block_out_channels=(8,) * 4,
        decoder_block_out_channels=(8,) * 4,
        layers_per_block=(1,) * 5,
        decoder_layers_per_block=(1,) * 5,
        spatio_temporal_scaling=(True, True, False, False),
        decoder_spatio_temporal_scaling=(True, True, False, False),
        patch_size=1,
    )
    sizes = {"attention_head_dim": 12, "cross_attention_dim": 12, "caption_channels": 8}
    transformer = diffusers.LTXVideoTransformer3DModel(
        8, 8, num_attention_heads=1, num_layers=1, **sizes
    )
    scheduler = diffusers.FlowMatchEulerDiscreteScheduler()
    return diffusers.LTXPipeline(scheduler, vae, transformer=transformer, **text_parts())


def cogvideox():
    vae = diffusers.AutoencoderKLCogVideoX(
        block_out_channels=(8,) * 4, latent_channels=4, layers_per_block=1, norm_num_groups=2
    )
    transformer = diffusers.CogVideoXTransformer3DModel(
        num_attention_heads=1,
        attention_head_dim=16,
        in_channels=8,
        out_channels=4,
        time_embed_dim=2,
        text_embed_dim=8,
        num_layers=1,
        sample_width=8,
        sample_height=4,
        sample_frames=9,
        use_rotary_positional_embeddings=True,
    )
    scheduler = diffusers.CogVideoXDDIMScheduler()
    return diffusers.CogVideoXImageToVideoPipeline(
        vae=vae, transformer=transformer, scheduler=scheduler, **text_parts()
    )


FAMILIES = {
    "Wan I2V": lambda: wan(diffusers.WanImageToVideoPipeline, 36),
    "Wan TI2V": lambda: wan(diffusers.WanPipeline, 16, expand_timesteps=True),
    "LTX-Video": ltx,
    "CogVideoX": cogvideox,
}


def saved(pipeline, folder, **changes):
    pipeline.save_pretrained(folder)
    options = {"num_frames": 9, "num_inference_steps": 2} | changes
    return PlannerConfig(source=str(folder), pipeline_options=json.dumps(options))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("family", FAMILIES)
def test_each_family_plans_from_an_unstretched_frame(family, dtype, tmp_path, monkeypatch):
    size = {} if family == "CogVideoX" else {"height": 32, "width": 64}
    config, given = saved(FAMILIES[family](), tmp_path, **size), []
    processor = diffusers.video_processor.VideoProcessor
    preprocess, postprocess = processor.preprocess, processor.postprocess_video

    def spy(self, image, **options):
        given.append(np.array(image.resize((options["width"], options["height"]))))
        return preprocess(self, image, **options)

    def with_black_bars(self, video, **options):
        video = 0.5 + video.clamp(-1, 1) / 4
        video[..., :16] = video[..., 48:] = -1
        return postprocess(self, video, **options)

    monkeypatch.setattr(processor, "preprocess", spy)
    monkeypatch.setattr(processor, "postprocess_video", with_black_bars)
    monkeypatch.setattr(outside, "model_dtype", lambda _: dtype)
    planner, used = outside.load_planner(config, 3, CPU), set()
    with torch.nn.modules.module.register_module_forward_hook(
        lambda module, *_: (
            used.add(module.weight.dtype) if type(module) is torch.nn.Linear else None
        )
    ):
        plans = [planner.plan(FRAME, "open", np.random.default_rng(s)) for s in (0, 0, 1)]
    assert dtype in used
    assert (given[0][..., 0] > 0).sum(axis=1).tolist() == [32] * 32, "the square is still square"
    assert plans[0].shape == (3, 32, 32, 3) and plans[0].min() > 100, "the bars are cut off"
    assert (plans[0] == plans[1]).all() and (plans[0] != plans[2]).any()


def test_what_cannot_plan_is_refused_at_start_up(tmp_path, monkeypatch):
    def try_planner(config):
        outside.try_planner(config, 3, CPU, FRAME, "open")

    with pytest.raises(UserError, match="takes no first image"):
        try_planner(saved(wan(diffusers.WanPipeline, 16), tmp_path / "text to video"))
    config = saved(FAMILIES["Wan I2V"](), tmp_path / "odd size", height=30, width=30)
    with pytest.raises(UserError, match="divisible by 16"):
        try_planner(config)
    monkeypatch.setitem(sys.modules, "ftfy", None)
    with pytest.raises(UserError, match="needs ftfy, from the 'video' extra"):
        try_planner(config)
