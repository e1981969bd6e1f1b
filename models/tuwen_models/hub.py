"""Pretrained weights, pinned to one commit so that stored features stay valid."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import hf_hub_download
from safetensors import SafetensorError, safe_open
from torch import Tensor, nn

from tuwen_models.errors import UnavailableError


@dataclass(frozen=True)
class Pretrained:
    name: str
    revision: str
    sha256: str  # of model.safetensors at that commit. It names the weights in fingerprints.

    def file(self, filename: str) -> Path:
        """The cached file, downloaded with a progress bar on first use."""
        try:
            return Path(hf_hub_download(self.name, filename, revision=self.revision))
        except Exception as error:  # The hub, its HTTP client and the disk share no base class.
            raise UnavailableError(
                "model_download_failed",
                f"Could not download {filename} of {self.name} from Hugging Face "
                f"({type(error).__name__}). Check the network and the free disk space, or point "
                "HF_HOME at a cache that holds the model.",
            ) from error

    def _weights(self) -> Any:
        try:
            return safe_open(self.file("model.safetensors"), "pt")
        except SafetensorError as error:
            raise UnavailableError(
                "model_download_failed",
                f"The cached weights of {self.name} are damaged ({error}). To download them "
                f"again, run `hf cache rm model/{self.name}`.",
            ) from error

    def tensors(self, *names: str) -> list[Tensor]:
        """Mapped from the file, so only what is read takes memory."""
        with self._weights() as file:
            return [file.get_tensor(name) for name in names]

    def network[N: nn.Module](
        self, architecture: Callable[[], N], stored_as: Mapping[str, str]
    ) -> N:
        """`stored_as` turns our names into the file's, one pattern after another. `[qkv]` in the
        result joins three tensors."""
        with torch.device("meta"):
            network = architecture()
        weights = {}
        with self._weights() as file:
            for name, empty in network.state_dict().items():
                stored = name
                for ours, theirs in stored_as.items():
                    stored = re.sub(ours, theirs, stored)
                names = dict.fromkeys(stored.replace("[qkv]", part) for part in "qkv")
                first, *others = map(file.get_tensor, names)
                weights[name] = (torch.cat([first, *others]) if others else first).view(empty.shape)
        network.load_state_dict(weights, assign=True)
        return network


SIGLIP2 = Pretrained(
    "google/siglip2-base-patch16-224",
    revision="75de2d55ec2d0b4efc50b3e9ad70dba96a7b2fa2",
    sha256="612923381c76ec5a9bed335d1c48827e3f2e506ac31b044b63b2031fadee6a0b",
)
BLIP = Pretrained(
    "Salesforce/blip-vqa-base",
    revision="787b3d35d57e49572baabd22884b3d5a05acf072",
    sha256="33786eed34def0c95fa948128cb4386be9b9219aa2c2e25f1c9c744692121bb7",
)
VGG16 = Pretrained(
    "timm/vgg16.tv_in1k",
    revision="b8d8aa2dd860af9233c8c67385a8097fd6c35d3f",
    sha256="57b026918159a6bf9faf8405c3a551903768e7138989d9c6224a14227203fad8",
)
# Only a start for training. The bundle then holds the weights, so nothing depends on this commit.
VGG19 = Pretrained("timm/vgg19.tv_in1k", revision="main", sha256="unpinned vgg19")
