// Requests to the server. URLs are relative, so they inherit the token from the page's URL.

// Identifies this tab. It is stored only between page loads, because a duplicated tab copies sessionStorage.
export const clientId = sessionStorage.getItem("clientId") ?? crypto.randomUUID();
addEventListener("pageshow", () => sessionStorage.removeItem("clientId"));
addEventListener("pagehide", () => sessionStorage.setItem("clientId", clientId));

export async function sendRequest(path, options) {
  const response = await fetch(`api/${path}`, options).catch(() => {
    throw new Error("ssed does not answer. Is ssed serve still running?");
  });
  if (response.ok) return response;
  throw new Error(response.status === 400 ? (await response.json()).error : await response.text());
}

export async function postJson(path, body = {}) {
  const headers = { "Content-Type": "application/json" };
  const response = await sendRequest(path, { method: "POST", headers, body: JSON.stringify(body) });
  return response.headers.get("Content-Type") === "application/json" ? response.json() : response.arrayBuffer();
}

/** Serializes calls of `task`. Those made while it runs share one further call, and its promise. */
export function coalesceCalls(task) {
  let [running, queued] = [Promise.resolve(), null];
  return () => {
    queued ??= running = running
      .catch(() => {})
      .then(() => {
        queued = null;
        return task();
      });
    return queued;
  };
}
