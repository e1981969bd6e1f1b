// The public REST API, and the key that this browser holds.

const STORED_AS = `tuwen key ${location.pathname.replace(/[^/]*$/, "")}`;
const SCOPES = ["search", "write", "admin"];

export const savedKey = () => localStorage.getItem(STORED_AS);

/** What `GET /v1/key` says of the saved key. */
export let holder = null;

export const may = (scope) => SCOPES.indexOf(holder?.scope) >= SCOPES.indexOf(scope);

export async function signIn(key) {
  if (!/^[ -~]+$/.test(key)) throw new Error("That is not a key. Copy it again, whole.");
  holder = await api("GET", "v1/key", { key });
  localStorage.setItem(STORED_AS, key);
}

export function forgetKey(reason) {
  holder = null;
  localStorage.removeItem(STORED_AS);
  dispatchEvent(new CustomEvent("signedout", { detail: reason }));
}

function encoded(into, fields) {
  for (const [name, value] of Object.entries(fields)) {
    for (const each of [value].flat()) if (each != null && each !== "") into.append(name, each);
  }
  return into;
}

export const queryString = (fields) => `?${encoded(new URLSearchParams(), fields)}`.replace(/\?$/, "");

/** Gives JSON, a Blob or null. A refusal throws an Error with the problem's fields. */
export async function api(method, path, { query = {}, json, form, signal, withStatus, key = savedKey() } = {}) {
  const headers = {
    ...(key && { Authorization: `Bearer ${key}` }),
    ...(json && { "Content-Type": "application/json" }),
  };
  const request = { method, headers, body: form ? encoded(new FormData(), form) : JSON.stringify(json), signal };
  const response = await fetch(path + queryString(query), request).catch(() => {
    signal?.throwIfAborted();
    throw new Error("The server did not answer. Check that it is running, and try again.");
  });
  const isJson = response.headers.get("Content-Type")?.includes("json");
  const { ok, status } = response;
  if (ok) {
    const body = status === 204 ? null : await (isJson ? response.json() : response.blob());
    return withStatus ? { status, body } : body;
  }

  const problem = isJson ? await response.json() : {};
  if (problem.code === "invalid_key" && key === savedKey()) {
    forgetKey("Your key has been revoked or has expired. Sign in with another.");
  }
  const detail = problem.detail ?? `A proxy answered ${status} in the server's place. Try again.`;
  throw Object.assign(new Error(detail), problem);
}

export const pause = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

/** Runs `work` on each item, a few at a time. */
export async function inParallel(items, work) {
  const queue = items[Symbol.iterator]();
  await Promise.all(
    Array.from({ length: 4 }, async () => {
      for (const item of queue) await work(item);
    }),
  );
}

export const unlessGone = (request) =>
  request.catch((error) => {
    if (error.code !== "not_found") throw error;
  });

/** Someone else may have deleted one already, which refuses the batch. */
export async function deleteAll(kind, id) {
  if (id.length && (await unlessGone(api("DELETE", `v1/${kind}`, { query: { id } }))) === undefined) {
    await inParallel(id, (one) => unlessGone(api("DELETE", `v1/${kind}/${one}`)));
  }
}

/** Calls `show` with the job at `path` until it has ended, and gives it. */
export async function follow(path, show, signal) {
  for (let missed = 0; ; await pause(700)) {
    let job;
    try {
      job = await api("GET", path, { signal });
    } catch (error) {
      // A job outlasts a restart of the server.
      if (signal?.aborted || error.status < 500 || ++missed > 40) throw error;
      continue;
    }
    missed = 0;
    show(job);
    if (!isUnfinished(job)) return job;
  }
}

export const isUnfinished = (job) => ["queued", "running"].includes(job.state);
