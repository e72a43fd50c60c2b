// The token lives in this tab's session storage, and travels only in a header.

export const session = { token: sessionStorage.getItem("token"), info: null, models: [] };

export function may(...scopes) {
  return [...scopes, "admin"].some((scope) => session.info.scopes.includes(scope));
}

export function datasetPath(dataset, ...rest) {
  return ["v1", "datasets", ...[dataset, ...rest].map(encodeURIComponent)].join("/");
}

export async function call(path, { method = "GET", query = {}, json, accept = "application/json", signal } = {}) {
  const headers = { Authorization: `Bearer ${session.token}`, Accept: accept };
  if (json) headers["Content-Type"] = "application/json";
  const request = { method, headers, signal, body: json && JSON.stringify(json) };
  const response = await fetch(`${path}?${new URLSearchParams(query)}`, request);
  if (!response.ok) throw failure(response.status, await response.text());
  return response;
}

export async function getJson(path, options) {
  return (await call(path, options)).json();
}

// `fetch` reports no progress of what it sends.
export function upload(path, query, file, onProgress) {
  return new Promise((resolve, reject) => {
    const request = new XMLHttpRequest();
    request.open("PUT", `${path}?${new URLSearchParams(query)}`);
    request.setRequestHeader("Authorization", `Bearer ${session.token}`);
    request.setRequestHeader("Content-Type", "application/octet-stream");
    request.upload.onprogress = (event) => onProgress(event.loaded);
    request.onerror = () => reject(new Error("It could not be sent. A folder goes in with `corevault put`."));
    request.onload = () =>
      request.status < 300
        ? resolve(JSON.parse(request.responseText))
        : reject(failure(request.status, request.responseText));
    request.send(file);
  });
}

function failure(status, text) {
  const message = text.startsWith("{") ? JSON.parse(text).detail : `The service answered ${status}.`;
  return Object.assign(new Error(message), { status });
}
