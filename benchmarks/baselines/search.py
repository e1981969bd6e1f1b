"""python -m benchmarks.baselines.search ONNX_FOLDER PHOTOS CAPTIONS: flat indexes of that size."""

import sys
from pathlib import Path

import faiss
import numpy as np
import uvicorn
from fastapi import FastAPI, UploadFile

from benchmarks.baselines.onnx_siglip import photo_encoder, text_encoder


def flat(size):
    """A flat scan takes the same time whatever the vectors are."""
    index = faiss.IndexFlatIP(768)
    index.add(np.random.default_rng(0).standard_normal((size, 768), np.float32))
    return index


def create_app(folder, photos, captions):
    app, of_photos, of_texts = FastAPI(), photo_encoder(folder), text_encoder(folder)

    @app.get("/v1/search/images")
    def search_images(q: str):
        return photos.search(of_texts([q]), 3)[1].tolist()

    @app.post("/v1/search/captions")
    def search_captions(image: UploadFile):
        return captions.search(of_photos([image.file]), 3)[1].tolist()

    return app


if __name__ == "__main__":
    indexes = (flat(int(size)) for size in sys.argv[2:])
    uvicorn.run(create_app(Path(sys.argv[1]), *indexes), port=0, access_log=False)
