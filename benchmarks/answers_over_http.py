"""Ask a real server what `tuwen evaluate --results` asked, and count the answers that differ.

python -m benchmarks.answers_over_http BUNDLE DATASET RESULTS [--photos N]
"""

import argparse
import json
import random
import statistics
import time
from collections import defaultdict
from pathlib import Path

from benchmarks.harness import scratch
from tests.support import run, server


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bundle", type=Path)
    parser.add_argument("dataset", type=Path, help="The folder that the results' paths start from.")
    parser.add_argument("results", type=Path)
    parser.add_argument("--photos", type=int, help="A random sample of this size, instead of all.")
    options = parser.parse_args()

    by_photo = defaultdict(list)
    for result in json.loads(options.results.read_text()):
        by_photo[result["image"]].append(result)
    photos = random.Random(0).sample(sorted(by_photo), options.photos or len(by_photo))
    first, further, differing = [], [], 0
    with scratch() as folder:
        run("models", "add", options.bundle, "--activate")
        with server(folder / "log") as http:
            for photo in photos:
                files = {"image": (options.dataset / photo).read_bytes()}
                for number, result in enumerate(by_photo[photo]):
                    start = time.perf_counter()
                    form = {"question": result["question"]}
                    reply = http.post("/v1/answers", files=files, data=form).raise_for_status()
                    (further if number else first).append(time.perf_counter() - start)
                    differing += reply.json()["answers"][0]["answer"] != result["answer"]

    print(f"{differing} of {len(first) + len(further)} answers differ, on {len(photos)} photos.")
    print(f"The first request took {first[0]:.1f} s.")
    for title, seconds in (("a new photo", first), ("a further question", further)):
        print(f"Median for {title}: {statistics.median(seconds) * 1000:.0f} ms.")


if __name__ == "__main__":
    main()
