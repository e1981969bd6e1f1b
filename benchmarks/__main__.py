"""python -m benchmarks DATA [NAME ...]: Tuwen beside its baselines, on a quiet machine."""

import argparse
from pathlib import Path

from benchmarks import speed, training

BENCHMARKS = {
    "startup": speed.startup,
    "search": speed.search,
    "import": speed.importing,
    "questions": speed.questions,
    "training": training.paper_recipes,
}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data", type=Path, help="It holds pascal-sentences, flickr8k-test and daquar.")
parser.add_argument("names", nargs="*", help=f"Any of {', '.join(BENCHMARKS)}. By default, all.")
options = parser.parse_args()
if unknown := set(options.names) - set(BENCHMARKS):
    parser.error(f"There is no benchmark {min(unknown)}.")
for name in options.names or BENCHMARKS:
    BENCHMARKS[name](options.data.resolve())
