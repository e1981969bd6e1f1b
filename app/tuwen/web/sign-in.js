import { signIn } from "./api.js";
import { h } from "./dom.js";
import { refresh } from "./route.js";
import { field, form, submit, warning } from "./widgets.js";

export function signInView(problem) {
  const key = h("input", { type: "password", required: true, autofocus: true, autocomplete: "current-password" });
  const enter = async () => {
    try {
      await signIn(key.value.trim());
    } catch (error) {
      throw error.status === 401 ? new Error("This server does not know that key. Check it, or make a new one.") : error;
    }
    refresh();
  };
  return h(
    "section.card.stack.sign-in",
    {},
    h("h1", {}, "Sign in"),
    problem && warning(problem),
    h("p.muted", {}, "Open the link that ", h("code", {}, "tuwen serve"), " prints in its terminal, or paste a key."),
    form(enter, field("Key", key), submit("Sign in")),
    h(
      "p.muted.small",
      {},
      ["The first admin key is in ", h("code", {}, "admin.key"), ", in the data folder. "],
      [h("code", {}, "tuwen keys create --scope admin"), " makes another."],
    ),
  );
}
