"""python -m benchmarks.baselines.questions: BLIP as its model card runs it."""

from typing import Annotated

import torch
import uvicorn
from fastapi import FastAPI, Form, UploadFile
from PIL import Image
from transformers import AutoProcessor, BlipForQuestionAnswering

from tuwen_models.hub import BLIP


def create_app():
    app, source = FastAPI(), {"revision": BLIP.revision}
    model = BlipForQuestionAnswering.from_pretrained(BLIP.name, dtype=torch.float32, **source)
    processor = AutoProcessor.from_pretrained(BLIP.name, **source)

    @app.post("/v1/answers")
    def answer(image: UploadFile, question: Annotated[str, Form()]):
        inputs = processor(Image.open(image.file).convert("RGB"), question, return_tensors="pt")
        with torch.inference_mode():
            return processor.decode(model.generate(**inputs)[0], skip_special_tokens=True)

    return app


if __name__ == "__main__":
    uvicorn.run(create_app(), port=0, access_log=False)
