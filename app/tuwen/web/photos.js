// The photo that a search or a question is about: a file from this device, or a stored one.
import { api, may } from "./api.js";
import { h } from "./dom.js";
import { button } from "./widgets.js";

const FILES_KEPT = 20;
const files = new Map(); // by the token that stands in the URL
const stored = new Map(); // A `search` key cannot ask for a photo by its id.

export const keep = (photo) => stored.set(String(photo.id), photo);

/** Gives the URL option that stands for the file. */
export function hold(file) {
  const token = crypto.getRandomValues(new Uint32Array(1))[0].toString(36);
  files.set(token, { name: file.name, form: { image: file }, url: URL.createObjectURL(file) });
  for (const [old, { url }] of [...files].slice(0, -FILES_KEPT)) {
    URL.revokeObjectURL(url);
    files.delete(old);
  }
  return { file: token };
}

export const photoOption = (options) => ({ file: options.get("file"), image: options.get("image") });

/** `{name, form, url}`, or null for a file that this tab no longer holds. */
export async function photoIn(options, signal) {
  if (options.has("file")) return files.get(options.get("file")) ?? null;
  const id = options.get("image");
  const photo = may("write") ? await api("GET", `v1/images/${Number(id)}`, { signal }) : stored.get(id);
  return { name: photo?.name ?? `Photo ${id}`, form: { image_id: id }, url: photo?.url };
}

export const LOST_FILE = ["Choose the photo again", "A photo from your device is not stored, so a link cannot bring it back."];

export function picture(photo) {
  if (!photo.url) return h("p.empty", {}, "To see this photo, open it from a search.");
  const image = h("img", { src: photo.url, alt: photo.name });
  const convert = async () => {
    const jpeg = await api("POST", "v1/renditions", { form: photo.form }).catch(() => null);
    if (jpeg) image.src = photo.url = URL.createObjectURL(jpeg);
  };
  if (photo.form.image) image.addEventListener("error", convert, { once: true }); // HEIC or TIFF
  return image;
}

export function fileButton(text, take, kind = "plain", attributes = { accept: "image/*,.heic,.heif" }) {
  const onchange = () => {
    if (input.files.length) take([...input.files]);
    input.value = "";
  };
  const input = h("input", { type: "file", hidden: true, onchange, ...attributes });
  return [button(text, () => input.click(), kind), input];
}

/** Until `signal`, the whole page takes what is dropped or pasted. `take` gets a DataTransfer. */
export function acceptFiles(take, signal) {
  const hint = (on) => document.body.classList.toggle("dropping", on);
  const hasFiles = (data) => data?.types.includes("Files");
  const on = (type, handle) => addEventListener(type, handle, { signal });
  on("dragover", (event) => hint(hasFiles(event.dataTransfer)));
  on("dragleave", () => hint(false));
  on("drop", (event) => {
    hint(false);
    if (hasFiles(event.dataTransfer)) take(event.dataTransfer);
  });
  on("paste", (event) => {
    // Spreadsheets put a picture of the cells beside their text.
    const typing = event.target.matches?.("input, textarea") && event.clipboardData.types.includes("text/html");
    if (!hasFiles(event.clipboardData) || (typing && event.clipboardData.getData("text/plain"))) return;
    event.preventDefault();
    take(event.clipboardData);
  });
}
