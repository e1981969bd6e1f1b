"""python -m benchmarks.baselines.in_fp32 COMMAND ...: a command of Tuwen's, in fp32 PyTorch."""

import os

from tuwen.cli import main
from tuwen_models import compiled, runtime

if __name__ == "__main__":
    compiled.weight_limit = lambda: None
    runtime._has_bf16 = lambda _device: False
    os.environ["CUDA_VISIBLE_DEVICES"] = ""
    main()
