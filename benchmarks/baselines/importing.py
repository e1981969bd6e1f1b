"""python -m benchmarks.baselines.importing ONNX_FOLDER PHOTOS INDEX. It stores only the vectors."""

import sys
from pathlib import Path

import faiss

from benchmarks.baselines.onnx_siglip import photo_encoder

BATCH = 8

if __name__ == "__main__":
    encode, paths = photo_encoder(Path(sys.argv[1])), sorted(Path(sys.argv[2]).iterdir())
    index = faiss.IndexFlatIP(768)
    for start in range(0, len(paths), BATCH):
        index.add(encode(paths[start : start + BATCH]))
    faiss.write_index(index, sys.argv[3])
