// Creating and revoking keys.
import { api, holder } from "./api.js";
import { h, when } from "./dom.js";
import { badge, button, confirm, dialog, empty, field, form, row, select, show, submit, table, toast } from "./widgets.js";

const SCOPES = { search: "Search, ask", write: "Also edit", admin: "Do anything" };

export function keysView(signal) {
  const list = h("div.stack");
  const reload = () =>
    show(list, "Loading…", async () => {
      const { items } = await api("GET", "v1/admin/keys", { signal });
      if (!items.length) return empty("No keys have been made", "Make one for each program or person. A search key is safe in a public page.");
      return table(["Name", "Scope", "Created", "State", "Actions"], items.toReversed().map((key) => cells(key, reload)));
    });
  const [name, scope] = [h("input", { placeholder: "Who will hold it", maxlength: 1000 }), select(SCOPES)];
  const create = async () => {
    reveal(await api("POST", "v1/admin/keys", { json: { scope: scope.value, name: name.value.trim() || null } }));
    name.value = "";
    reload();
  };
  reload();
  const fields = h("div.fields.bottom", {}, field("Name", name), field("May", scope), submit("Create key"));
  return [h("section.card", { "aria-label": "New key" }, form(create, fields)), list];
}

function cells(key, reload) {
  const name = key.name || `Key ${key.id}`;
  const ended = key.revoked_at ? "revoked" : key.expires_at && new Date(key.expires_at) < new Date() && "expired";
  const own = key.id === holder.id;
  const consequence = own ? "This browser holds it, so you will be signed out." : "Whatever holds it is refused at once. This cannot be undone.";
  const revoke = () => confirm(`Revoke ${name}?`, consequence, "Revoke", () => api("DELETE", `v1/admin/keys/${key.id}`).then(() => void reload()));
  return [
    row(h("bdi", {}, name), own && badge("this browser", "accent")),
    key.scope,
    when(key.created_at),
    ended ? badge(ended) : badge(key.expires_at ? `until ${when(key.expires_at)}` : "active", "good"),
    !ended && button("Revoke", revoke, "plain.bad"),
  ];
}

function reveal({ key }) {
  const secret = h("input", { readonly: true, value: key, autofocus: true, onfocus: () => secret.select() });
  const copy = () => navigator.clipboard.writeText(key).then(() => toast("Copied."), () => secret.focus());
  dialog("Copy the key now", (close) =>
    h(
      "div.stack",
      {},
      h("p", {}, "Only its hash is stored, so it cannot be shown again."),
      field("New key", secret),
      h("div.row.end", {}, navigator.clipboard && button("Copy", copy), button("Done", close, "primary")),
    ),
  );
}
