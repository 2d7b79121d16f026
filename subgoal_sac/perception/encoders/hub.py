"""A DINOv2 from the Hugging Face hub, behind the part of timm's interface that we use."""

import json
from pathlib import Path
from typing import Any

import huggingface_hub
from torch import Tensor, nn

from subgoal_sac.core import extras
from subgoal_sac.core.errors import UserError, first_line


class HubTransformer(nn.Module):
    def __init__(self, name: str) -> None:
        super().__init__()
        try:
            from transformers import AutoModel
        except ImportError:
            raise UserError(f"encoder.name={name} needs {extras.hint('text')}.") from None
        try:
            path = huggingface_hub.hf_hub_download(name, "preprocessor_config.json")
            pixels = json.loads(Path(path).read_bytes())
            self.model: Any = AutoModel.from_pretrained(name, use_safetensors=True)
        except Exception as error:  # the hub's and the network's errors are of many kinds
            raise UserError(f"Cannot load the weights of {name}: {first_line(error)}") from None
        if (kind := self.model.config.model_type) != "dinov2":
            raise UserError(f"{name} is a {kind}, not a DINOv2. Give its timm name instead.")
        self.pretrained_cfg = {"mean": pixels["image_mean"], "std": pixels["image_std"]}
        self.feature_info = range(len(self.model.encoder.layer))

    def forward(self, images: Tensor) -> Tensor:
        return self.model(images).pooler_output

    def forward_intermediates(self, images: Tensor, indices: list[int], **_: bool) -> list[Tensor]:
        """Patch tokens as `[batch, dim, rows, columns]`. Later blocks are not run."""
        wanted, maps = [self.feature_info[index] for index in indices], []
        tokens = self.model.embeddings(images)
        grid = [int(side) // self.model.config.patch_size for side in images.shape[2:]]
        for index, block in enumerate(self.model.encoder.layer[: max(wanted) + 1]):
            tokens = block(tokens)
            if index in wanted:
                maps.append(self.model.layernorm(tokens[:, 1:]).transpose(1, 2).unflatten(2, grid))
        return maps
