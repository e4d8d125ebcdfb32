// The API client. The token is kept in sessionStorage, never in a URL or a cookie.

export const session = {
  get token() {
    return sessionStorage.getItem("token");
  },
  open: (token) => sessionStorage.setItem("token", token),
  close() {
    sessionStorage.removeItem("token");
    dispatchEvent(new Event("signedout"));
  },
};

async function sendRequest(method, path, { query = {}, form, json } = {}) {
  const parameters = Object.entries(query).filter(([, value]) => value);
  const headers = { Authorization: `Bearer ${session.token}` };
  if (json) headers["Content-Type"] = "application/json";
  const request = { method, headers, body: json ? JSON.stringify(json) : form, cache: "no-store" };
  const response = await fetch(`v1${path}?${new URLSearchParams(parameters)}`, request).catch(
    () => {
      throw new Error("The service does not answer. See whether it runs, with “kithface status”.");
    },
  );
  if (response.ok) return response;
  if (response.status === 401) {
    session.close();
    throw new Error("That token is not valid.");
  }
  const { detail } = await response.json().catch(() => ({}));
  if (Array.isArray(detail)) throw new Error(`${detail[0].loc.at(-1)}: ${detail[0].msg}.`);
  throw new Error(detail ?? `The service answered ${response.status}. Try again shortly.`);
}

export const fetchJson = async (...request) => (await sendRequest(...request)).json();
export const getJson = (path, query) => fetchJson("GET", path, { query });
export const fetchObjectUrl = async (...request) =>
  URL.createObjectURL(await (await sendRequest(...request)).blob());

export async function download(filename, ...request) {
  const href = await fetchObjectUrl(...request);
  Object.assign(document.createElement("a"), { href, download: filename }).click();
  URL.revokeObjectURL(href);
}
