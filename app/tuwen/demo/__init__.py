"""A small catalogue to try Tuwen on: scikit-image's sample photos, and model-written captions."""

from importlib.resources import files

from tuwen.catalogue.importing import import_dataset
from tuwen.service import Service
from tuwen.settings import Settings
from tuwen_models.errors import InputError
from tuwen_models.samples import sample_photo
from tuwen_training.datasets import Dataset, Entry, Text
from tuwen_training.progress import Reporter

# Those that scikit-image's documentation gives as CC0 or in the public domain, with a label each.
PHOTOS = {
    "astronaut.png": "people",
    "camera.png": "people",
    "chelsea.png": "animals",
    "horse.png": "animals",
    "coffee.png": "things",
    "coins.png": "things",
    "clock_motion.png": "things",
    "text.png": "things",
    "rocket.jpg": "space",
    "hubble_deep_field.jpg": "space",
    "brick.png": "surfaces",
    "grass.png": "surfaces",
    "gravel.png": "surfaces",
    "cell.png": "science",
    "ihc.png": "science",
    "microaneurysms.png": "science",
    "retina.jpg": "science",
}


def demo_settings(settings: Settings) -> Settings:
    """A folder and a database of its own, whatever the user's catalogue is set to."""
    settings.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
    return settings.embedded(settings.data_dir / "demo")


def fill_demo(service: Service, reporter: Reporter) -> None:
    """Only once, so that what the user then edits or deletes stays that way."""
    filled = service.settings.data_dir / ".filled"
    if filled.exists():
        return
    captions = (files(__package__) / "captions.txt").read_text("utf-8").splitlines()
    dataset = Dataset(
        [Entry(name, name, sample_photo(name), labels=[label]) for name, label in PHOTOS.items()],
        [Text(caption, caption, metadata={"source": "model-written"}) for caption in captions],
    )
    if failures := import_dataset(service.catalogue, dataset, reporter).failures:
        raise InputError("demo_failed", f"The demo could not be filled. {failures[0]}")
    filled.touch()
