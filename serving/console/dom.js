// Elements are built from nodes and text, never from HTML, so a name cannot inject markup.

import { fetchObjectUrl } from "./api.js";

function initializeElement(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value != null && value !== false) element.setAttribute(name, value);
  }
  return replaceChildren(element, children);
}

export function replaceChildren(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter((c) => c != null && c !== false));
  return element;
}

export const h = (tag, attributes = {}, ...children) =>
  initializeElement(document.createElement(tag), attributes, children);
export const svg = (tag, attributes = {}, ...children) =>
  initializeElement(
    document.createElementNS("http://www.w3.org/2000/svg", tag),
    attributes,
    children,
  );

export const card = (title, ...body) =>
  h("section", { "aria-label": title }, h("h2", {}, title), body);
export const row = (...children) => h("div", { class: "row" }, children);
export const hint = (...text) => h("p", { class: "muted" }, text);
export const errorMessage = (text) => h("p", { class: "error", role: "alert" }, text);
export const badge = (text, variant = "") => h("span", { class: `badge ${variant}` }, text);
export const externalLink = (href, text) =>
  h("a", { href, target: "_blank", rel: "noreferrer" }, text);
export const formatTime = (time) => (time ? new Date(time).toLocaleString() : "–");
export const field = (label, name, attributes = {}) =>
  h("label", {}, label, h("input", { name, ...attributes }));
export const submitButton = (label) => h("button", { class: "primary" }, label);
export const definitionList = (pairs) =>
  h(
    "dl",
    {},
    pairs.map(([term, value]) => [h("dt", {}, term), h("dd", {}, value)]),
  );

export function table(header, rows, ...emptyMessage) {
  if (!rows.length) return hint(emptyMessage);
  const head = h(
    "tr",
    {},
    header.map((text) => h("th", { scope: "col" }, text)),
  );
  const body = rows.map((cells) =>
    h(
      "tr",
      {},
      cells.map((cell) => h("td", {}, cell)),
    ),
  );
  return h("div", { class: "scroll" }, h("table", {}, h("thead", {}, head), h("tbody", {}, body)));
}

/** An element that shows the result of `load`, and has `reload()`. A stale result is discarded. */
export function asyncRegion(load) {
  const element = h("div", {}, hint("Loading…"));
  let latestRequestId = 0;
  element.reload = async () => {
    const requestId = ++latestRequestId;
    const content = await load().catch((error) => [errorMessage(error.message), retryButton]);
    if (requestId === latestRequestId) replaceChildren(element, content);
  };
  const retryButton = button("Try again", element.reload);
  element.reload();
  return element;
}

/** An `asyncRegion` that reloads while it is attached and visible, and does not have the focus. */
export function pollingRegion(load, intervalSeconds) {
  const element = asyncRegion(load);
  const poll = async () => {
    if (!element.isConnected) return;
    if (!document.hidden && !element.contains(document.activeElement)) await element.reload();
    setTimeout(poll, intervalSeconds * 1000);
  };
  setTimeout(poll, intervalSeconds * 1000);
  return element;
}

let noticeTimer;
export function showNotice(text) {
  const notice = replaceChildren(document.querySelector("#notice"), text);
  clearTimeout(noticeTimer);
  noticeTimer = setTimeout(() => replaceChildren(notice), 8000);
}

async function runWhileBusy(element, handler, onError) {
  if (element.ariaBusy === "true") return;
  element.ariaBusy = "true";
  try {
    await handler();
  } catch (error) {
    onError(error.message);
  } finally {
    element.ariaBusy = "false";
  }
}

export function button(label, handler, attributes = {}) {
  const onclick = () => runWhileBusy(element, handler, showNotice);
  const element = h("button", { type: "button", onclick, ...attributes }, label);
  return element;
}

/** `handler` receives the FormData. If it throws, the form shows the error and keeps its values. */
export function form(handler, ...children) {
  const errorElement = errorMessage();
  const onsubmit = (event) => {
    event.preventDefault();
    replaceChildren(errorElement);
    runWhileBusy(
      element,
      () => handler(new FormData(element), element),
      (text) => replaceChildren(errorElement, text),
    );
  };
  const element = h("form", { onsubmit }, children, errorElement);
  return element;
}

/** Calls `handler` with the FormData of `fields` if the user confirms. */
export function showConfirmDialog(title, explanation, submitLabel, handler, ...fields) {
  const confirmAndClose = async (formData) => {
    await handler(formData);
    dialog.close();
  };
  const cancelButton = button("Cancel", () => dialog.close());
  const body = form(
    confirmAndClose,
    h("p", {}, explanation),
    fields,
    row(cancelButton, submitButton(submitLabel)),
  );
  const dialog = h("dialog", { "aria-label": title, onclose: () => dialog.remove() });
  document.body.append(replaceChildren(dialog, h("h2", {}, title), body));
  dialog.showModal();
}

export function dropZone(label, name, attributes = {}) {
  const input = h("input", { type: "file", name, required: true, ...attributes });
  const createDragHandler = (isOver) => (event) => {
    event.preventDefault();
    zone.classList.toggle("over", isOver);
  };
  const ondrop = (event) => {
    createDragHandler(false)(event);
    input.files = event.dataTransfer.files;
    input.dispatchEvent(new Event("change"));
  };
  const events = {
    ondragover: createDragHandler(true),
    ondragleave: createDragHandler(false),
    ondrop,
  };
  const zone = h("label", { class: "drop", ...events }, label, input);
  return zone;
}

export function faceImages(paths, alt) {
  const images = paths.map((path) => {
    const image = h("img", { alt, onload: () => URL.revokeObjectURL(image.src) });
    fetchObjectUrl("GET", path).then(
      (url) => (image.src = url),
      () => (image.alt = "No longer kept"),
    );
    return image;
  });
  return h("div", { class: "faces" }, images);
}
