// Uploads of files, folders and zip files. They go on while other views are shown.
import { api, follow, inParallel, pause } from "./api.js";
import { count, fill, h } from "./dom.js";
import { button, row } from "./widgets.js";

const ZIP = /\.zip$/i;
const TABLE = /\.(csv|tsv|jsonl?|xlsx|txt)$/i;
const NO_PHOTO = /^(video|audio|text)\//;
// What systems leave in folders.
const LITTER = /(^|\/)(\.|thumbs\.db$|desktop\.ini$)/i;

export const uploadPanel = h("div.stack");
let queue = Promise.resolve();
let unfinished = 0;

addEventListener("beforeunload", (event) => unfinished && event.preventDefault());

/** Named by their path inside the chosen folder, as `tuwen import` names them. */
export const chosenFiles = (files) =>
  files.map((file) => [file.webkitRelativePath.replace(/^[^/]*\//, "") || file.name, file]);

export async function droppedFiles(data) {
  const walk = async (entry) => {
    if (entry.isFile) {
      const file = await new Promise((resolve) => entry.file(resolve, () => resolve(null)));
      return [[entry.fullPath.replace(/^\/([^/]*\/)?/, ""), file]];
    }
    const [reader, found] = [entry.createReader(), []];
    for (;;) {
      const part = await new Promise((resolve) => reader.readEntries(resolve, () => resolve(null)));
      if (!part) return [...found, [entry.fullPath.slice(1), null]];
      if (!part.length) return found;
      for (const inner of part) found.push(...(await walk(inner)));
    }
  };
  // A DataTransfer can be read only until its event ends.
  const items = [...data.items].filter((item) => item.kind === "file");
  const parts = items.map((item) => (item.webkitGetAsEntry() ? walk(item.webkitGetAsEntry()) : chosenFiles([item.getAsFile()])));
  return (await Promise.all(parts)).flat();
}

export function upload(named, label) {
  const files = named.filter(([name]) => !LITTER.test(name));
  const stopping = new AbortController();
  const tally = { added: 0, known: 0, failed: 0, done: 0 };
  const bar = h("progress", { max: files.length || 1, value: 0, "aria-label": "Upload" });
  const status = h("p", { role: "status" }, "Waiting to upload…");
  const failures = h("ul.lines.failures", { "aria-label": "Failures", tabindex: 0 });
  const notes = h("div.stack");
  const actions = row(button("Stop", () => stopping.abort()));
  const card = h("section.card.stack", { "aria-label": "Upload" }, h("div.row.spread", {}, status, actions), bar, notes, failures);
  uploadPanel.prepend(card);

  const fail = (text, number = 1) => {
    tally.failed += number;
    failures.append(h("li", {}, text));
  };
  const report = (lead) => {
    bar.value = tally.done;
    status.textContent = `${lead}: ${tally.added} added, ${tally.known} there already, ${tally.failed} failed.`;
  };
  const send = async ([name, file]) => {
    if (stopping.signal.aborted) return;
    try {
      if (!file) throw new Error("It cannot be read. Check its permissions.");
      if (TABLE.test(name)) throw new Error("To use its captions, zip it with its photos and upload the zip file.");
      if (NO_PHOTO.test(file.type)) throw new Error("It is not a photo.");
      if (ZIP.test(name) && label.length) throw new Error("A zip file brings its own labels. Clear the labels above, and choose it again.");
      if (ZIP.test(name)) await sendZip(file, { tally, bar, notes, fail, signal: stopping.signal });
      else tally[(await sendPhoto(new File([file], name), label)) ? "added" : "known"]++;
    } catch (error) {
      fail(error.message.startsWith(`${name}: `) ? error.message : `${name}: ${error.message}`);
    }
    tally.done++;
    report(`Uploaded ${tally.done} of ${count(files.length, "file")}`);
  };

  unfinished++;
  queue = queue.then(async () => {
    report(`Uploading ${count(files.length, "file")}`);
    await inParallel(files, send);
    report(stopping.signal.aborted ? `Stopped after ${tally.done} of ${count(files.length, "file")}` : "Finished");
    fill(actions, button("Dismiss", () => card.remove()));
    unfinished--;
    if (tally.added || tally.known) dispatchEvent(new Event("uploaded"));
  });
}

/** Tells whether the photo is new. One that is stored already keeps its own labels too. */
async function sendPhoto(image, labels) {
  for (let tries = 1; ; tries++) {
    try {
      const { status, body: photo } = await api("POST", "v1/images", { form: { image }, withStatus: true });
      const json = { labels: [...new Set([...photo.labels, ...labels])] };
      if (json.labels.length > photo.labels.length) await api("PATCH", `v1/images/${photo.id}`, { json });
      return status === 201;
    } catch (error) {
      if (error.code !== "busy" || tries === 10) throw error;
      await pause(2000);
    }
  }
}

async function sendZip(archive, { tally, bar, notes, fail, signal }) {
  const path = `v1/imports/${(await api("POST", "v1/imports", { form: { archive }, signal })).id}`;
  const cancel = () => api("POST", `${path}/cancel`).catch(() => {}); // It may have ended.
  signal.addEventListener("abort", cancel);
  const { result, error } = await follow(path, (job) => (bar.value = tally.done + job.progress));
  signal.removeEventListener("abort", cancel);
  if (!result) throw new Error(error?.detail ?? "The import was stopped. What it had stored stays.");
  tally.added += result.photos.added;
  tally.known += result.photos.updated + result.photos.unchanged;
  result.failures.forEach((text) => fail(text));
  const unnamed = result.failed - result.failures.length;
  if (unnamed) fail(`And ${unnamed} more.`, unnamed);
  notes.append(...result.warnings.map((text) => h("p.notice", {}, text)));
}
