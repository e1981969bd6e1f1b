"""Import from 1,000 to 10,000 real photos."""

import shutil
from collections import defaultdict

from benchmarks import inputs
from benchmarks.harness import KEPT, Timings, report, scratch, time_command, use

SMALL, LARGE, MORE = 1000, 10_000, 100
CATALOGUES = {count: KEPT / f"growth-{count}" for count in (SMALL, LARGE)}


def grow(source):
    photos = inputs.photos(source)
    assert len(photos) >= LARGE + 3 * MORE
    with scratch() as given:
        for count, folder in CATALOGUES.items():
            shutil.rmtree(folder, ignore_errors=True)
            if count == LARGE:
                shutil.copytree(CATALOGUES[SMALL], folder)
            use(folder)
            timings, new = Timings(), count - SMALL * (count == LARGE)
            time_command(timings, new, "import", inputs.copied(given / str(count), photos[:count]))
            print(f"Import up to {count:,} photos: {timings}", flush=True)
        # Those two ran at different times, so this repeats the comparison in turns.
        timings = defaultdict(Timings)
        for start in range(LARGE, LARGE + 3 * MORE, MORE):
            more = inputs.copied(given / f"more-{start}", photos[start : start + MORE])
            for count in (LARGE, SMALL):
                use(CATALOGUES[count])
                time_command(timings[f"into {count:,}"], MORE, "import", more)
        report(f"Import of {MORE} more photos", timings)
