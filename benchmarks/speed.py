"""Search, import, questions and start-up, each beside its baseline."""

from collections import defaultdict

from benchmarks import inputs
from benchmarks.harness import (
    KEPT,
    OURS,
    Timings,
    around,
    baseline,
    baseline_server,
    compare_servers,
    in_turns,
    peak_bytes,
    report,
    scratch,
    time_command,
    use_imported,
)
from tests.support import bearer, run, server
from tuwen_training.readers import read_dataset

CLIENTS = 8


def onnx_folder():
    if not (KEPT / "onnx/tokenizer.json").exists():
        run(KEPT / "onnx", program=baseline("export"))
    return KEPT / "onnx"


def by_text(http, text):
    return http.get("/v1/search/images", params={"q": text})


def by_photo(http, path):
    return http.post("/v1/search/captions", files={"image": path.read_bytes()})


def search(data):
    """No text or photo is sent twice, except where the title says so."""
    pascal = data / "pascal-sentences"
    texts, photos = inputs.captions(pascal), inputs.photos(pascal)
    phone = inputs.phone_photos(pascal, 144)
    folder = use_imported(data / "flickr8k-test")
    with (
        server(folder / "log") as ours,
        baseline_server("search", onnx_folder(), 1000, 5000) as theirs,
    ):
        ours.headers.update(bearer(run("keys", "create", "--scope", "search").stdout.strip()))
        servers = {OURS: ours, "ONNX Runtime": theirs}
        for ask, warming in ((by_text, texts[-8:]), (by_photo, photos[204:212])):
            sides = {name: lambda x, h=http, a=ask: a(h, x) for name, http in servers.items()}
            in_turns(sides, warming, turn=8, clients=4)
        compare_servers(
            servers,
            ("Text to photos", by_text, texts[:180], 10, 1),
            ("Text to photos, 8 clients", by_text, texts[180:468], 48, CLIENTS),
            ("Photo to captions", by_photo, photos[:60], 5, 1),
            ("Photo to captions, 8 clients", by_photo, photos[60:204], 24, CLIENTS),
            ("12 MP photo to captions", by_photo, phone[:48], 4, 1),
            ("12 MP photo to captions, 8 clients", by_photo, phone[48:], 16, CLIENTS),
            ("A repeated text", by_text, texts[-8:] * 6, 8, 1),
            rounds=6,
        )


def importing(data):
    pascal = data / "pascal-sentences"
    for title, photos in (
        ("Import of 10 photos", inputs.photos(pascal)[:10]),
        ("Import of 1,000 photos", inputs.photos(pascal)),
        ("Import of 400 photos of 12 MP", inputs.phone_photos(pascal, 400)),
    ):
        timings, count = defaultdict(Timings), len(photos)
        for name in around("ONNX Runtime"):
            with scratch() as folder:
                given = inputs.copied(folder / "photos", photos)
                if name == OURS:
                    time_command(timings[name], count, "import", given)
                else:
                    theirs = (onnx_folder(), given, folder / "index")
                    time_command(timings[name], count, *theirs, program=baseline("importing"))
        report(title, timings)


def questions(data):
    entries = [each for each in read_dataset(data / "daquar").photos if each.split == "test"]
    asked = [
        [(entry.path, question.text) for question in entry.questions[:2]]
        for entry in entries
        if len(entry.questions) > 1
    ]

    def ask(http, pair):
        files, form = {"image": pair[0].read_bytes()}, {"question": pair[1]}
        return http.post("/v1/answers", files=files, data=form).raise_for_status()

    with (
        scratch() as folder,
        server(folder / "log") as ours,
        baseline_server("questions") as theirs,
    ):
        servers = {OURS: ours, "transformers": theirs}
        sides = {name: lambda x, h=http: ask(h, x) for name, http in servers.items()}
        in_turns(sides, asked[-1], turn=2)
        both = in_turns(sides, [pair for two in asked[:48] for pair in two], turn=2)
        for title, place in (("A question on a new photo", 0), ("A further question", 1)):
            timings = {}
            for name, http in servers.items():
                own = both[name].seconds[place::2]
                timings[name] = Timings(own, sum(own), len(own), peak_bytes(http.process.pid))
            report(title, timings)
        further = [(asked[47][0][0], two[0][1]) for two in asked[48:64]]
        compare_servers(servers, ("Further questions, 8 clients", ask, further, 16, CLIENTS))


def startup(_data):
    timings = Timings()
    for _ in range(20):
        time_command(timings, 1, "--help")
    print(f"tuwen --help: {timings}")
