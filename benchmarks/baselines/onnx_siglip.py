"""SigLIP 2 in ONNX Runtime with its default settings, after Pillow and tokenizers."""

import faiss
import numpy as np
import onnxruntime
from PIL import Image
from tokenizers import Tokenizer


def photo_encoder(folder):
    session = onnxruntime.InferenceSession(folder / "image.onnx")

    def encode(files):
        photos = [Image.open(file).convert("RGB") for file in files]
        resized = [photo.resize((224, 224), Image.Resampling.BILINEAR) for photo in photos]
        return _run(session, (np.array(resized, np.float32) / 127.5 - 1).transpose(0, 3, 1, 2))

    return encode


def text_encoder(folder):
    session = onnxruntime.InferenceSession(folder / "text.onnx")
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    tokenizer.enable_truncation(64)
    tokenizer.enable_padding(length=64)
    return lambda texts: _run(session, np.array([tokenizer.encode(t.lower()).ids for t in texts]))


def _run(session, inputs):
    vectors = session.run(None, {session.get_inputs()[0].name: inputs})[0]
    faiss.normalize_L2(vectors)
    return vectors
