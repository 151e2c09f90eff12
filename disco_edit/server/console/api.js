// Requests to the server, with the operator's key.

const KEY = "disco-edit-key";

/** It sends "refused" when the server wants another key, and "written" after a change. */
export const server = new EventTarget();

export const storedKey = () => sessionStorage.getItem(KEY);
export const storeKey = (key) => (key ? sessionStorage.setItem(KEY, key) : sessionStorage.removeItem(KEY));

export class ServerError extends Error {
  constructor(message, status) {
    super(message);
    this.status = status;
  }

  get wantsKey() {
    return this.status === 401 || this.status === 403;
  }
}

export function parsed(text) {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

/** The whole reply, whatever its status. */
export async function send(method, path, { body, scope, signal, key = storedKey() } = {}) {
  const headers = key ? { Authorization: `Bearer ${key}` } : {};
  if (scope) headers["Disco-Edit-Scope"] = encodeURIComponent(scope);
  body = body instanceof Blob ? body : JSON.stringify(body);
  try {
    const reply = await fetch(path, { method, headers, body, signal, cache: "no-store" });
    return { ok: reply.ok, status: reply.status, headers: reply.headers, blob: await reply.blob() };
  } catch {
    signal?.throwIfAborted();
    throw new ServerError("The server cannot be reached.", 0);
  }
}

/** The body of a reply that the server itself has written, unless it is an error. */
export async function accepted(reply) {
  if (reply.ok) return reply.blob;
  const message = parsed(await reply.blob.text())?.error?.message;
  throw new ServerError(message ?? `The server answered with status ${reply.status}.`, reply.status);
}

/** As `accepted`, and a refused key brings up the sign-in form. */
export function checked(reply) {
  return accepted(reply).catch((error) => {
    if (error.wantsKey) server.dispatchEvent(new Event("refused"));
    throw error;
  });
}

export async function call(method, path, options) {
  const body = parsed(await (await checked(await send(method, path, options))).text());
  if (!body) throw new ServerError("The server's reply is not JSON.", 0);
  return body;
}

export const get = (path, query = {}) => call("GET", `${path}?${new URLSearchParams(query)}`);

export async function write(method, path, body = {}) {
  const result = await call(method, path, method === "POST" ? { body } : {});
  server.dispatchEvent(new Event("written"));
  return result;
}

/** The version in use of a fact that may have been changed since, if there is one. */
export const currentVersion = async (id) => (await get("facts", { q: `#${id}` })).data[0];
