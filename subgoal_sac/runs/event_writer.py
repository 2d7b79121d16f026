"""TensorBoard logs that a resume can cut back to its checkpoint."""

import io
import os
import textwrap
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from PIL import Image
from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import Summary, SummaryMetadata
from tensorboard.summary.writer.record_writer import RecordWriter
from tensorboard.util.tensor_util import make_tensor_proto

from subgoal_sac.core.arrays import Array
from subgoal_sac.core.video import FRAMES_PER_SECOND
from subgoal_sac.runs.wandb_log import open_wandb


class EventWriter:
    """Writes at once and in this thread, so a checkpoint can note where each file ends."""

    def __init__(self, folder: Path, kept: Mapping[str, int], step: int) -> None:
        """Drops whatever was logged after `sizes` returned `kept`, at `step`."""
        self._folder = folder
        self._wandb = open_wandb(folder.parent)
        folder.mkdir(parents=True, exist_ok=True)
        for path in self._files():
            if path.name not in kept:
                path.unlink()
            elif path.stat().st_size > kept[path.name]:
                os.truncate(path, kept[path.name])
        self._file = (folder / f"events.out.tfevents.{time.time_ns()}").open("wb", buffering=0)
        self._writer = RecordWriter(self._file)
        self._write(file_version="brain.Event:2")
        # Tells a TensorBoard that is already watching to forget those steps too.
        self._write(step=step + 1, session_log=SessionLog(status=SessionLog.START))

    @classmethod
    def continuing(cls, folder: Path, step: int) -> "EventWriter":
        """Keeps the files that are there. TensorBoard forgets their steps after `step`."""
        return cls(folder, {path.name: path.stat().st_size for path in folder.glob("*")}, step)

    def scalars(self, values: Mapping[str, float], step: int) -> None:
        entries = [Summary.Value(tag=tag, simple_value=value) for tag, value in values.items()]
        self._write(step=step, summary=Summary(value=entries))
        if self._wandb:
            self._wandb.scalars(values, step)

    def text(self, tag: str, text: str) -> None:
        """Shown as it is: indented, TensorBoard's Markdown reads nothing into it."""
        metadata = SummaryMetadata(plugin_data=SummaryMetadata.PluginData(plugin_name="text"))
        tensor = make_tensor_proto(textwrap.indent(text, "    "))
        value = Summary.Value(tag=tag, metadata=metadata, tensor=tensor)
        self._write(step=0, summary=Summary(value=[value]))

    def pictures(self, tag: str, frames: Array, step: int) -> None:
        """One frame gives a still, and several an animation."""
        first, *others = map(Image.fromarray, frames)
        encoded = io.BytesIO()
        timing = {"duration": 1000 // FRAMES_PER_SECOND, "loop": 0}
        first.save(encoded, "GIF" if others else "PNG", append_images=others, **timing)
        image = Summary.Image(
            height=first.height, width=first.width, encoded_image_string=encoded.getvalue()
        )
        self._write(step=step, summary=Summary(value=[Summary.Value(tag=tag, image=image)]))
        if self._wandb:
            self._wandb.picture(tag, encoded, bool(others), step)

    def sizes(self) -> dict[str, int]:
        return {path.name: path.stat().st_size for path in self._files()}

    def close(self) -> None:
        self._file.close()
        if self._wandb:
            self._wandb.close()

    def _files(self) -> list[Path]:
        return sorted(self._folder.glob("events.out.tfevents.*"))

    def _write(self, **fields: Any) -> None:
        self._writer.write(Event(wall_time=time.time(), **fields).SerializeToString())
