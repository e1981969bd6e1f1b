"""python -m benchmarks.baselines.export FOLDER: SigLIP 2 from transformers, as ONNX in fp32."""

import shutil
import sys
from pathlib import Path

import torch
import transformers

from tuwen_models.hub import SIGLIP2


class Pooled(torch.nn.Module):
    def __init__(self, tower):
        super().__init__()
        self.tower = tower

    def forward(self, inputs):
        return self.tower(inputs).pooler_output


def export(folder):
    folder.mkdir(exist_ok=True)
    model = transformers.AutoModel.from_pretrained(SIGLIP2.name, revision=SIGLIP2.revision)
    for name, tower, example in (
        ("image", model.vision_model, torch.zeros(2, 3, 224, 224)),
        ("text", model.text_model, torch.zeros(2, 64, dtype=torch.long)),
    ):
        network, path = Pooled(tower).float().eval(), folder / f"{name}.onnx"
        torch.onnx.export(network, (example,), path, dynamic_shapes=({0: "batch"},))
    shutil.copyfile(SIGLIP2.file("tokenizer.json"), folder / "tokenizer.json")


if __name__ == "__main__":
    export(Path(sys.argv[1]))
