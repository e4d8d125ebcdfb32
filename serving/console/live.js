import { fetchJson, getJson } from "./api.js";
import { formatScore, renderDecisionTable, renderPersonLink } from "./decisions.js";
import {
  badge,
  card,
  dropZone,
  form,
  h,
  hint,
  pollingRegion,
  replaceChildren,
  table,
} from "./dom.js";

const BADGE_VARIANTS = { live: "success", connecting: "warning", starting: "warning" };

export function renderLivePage(user) {
  const loadLatestDecisions = async () => {
    const { decisions } = await getJson("/decisions", { limit: 15 });
    return renderDecisionTable(decisions, "No decisions yet. They appear here as people are seen.");
  };
  return [
    card("Cameras", pollingRegion(loadCameraTable, 3)),
    user.hasRole("operator") && renderIdentifyForm(),
    card("Latest decisions", pollingRegion(loadLatestDecisions, 1)),
  ];
}

async function loadCameraTable() {
  const rows = (await getJson("/cameras")).cameras.map((camera) => [
    camera.name,
    [
      badge(camera.state, camera.error ? "danger" : BADGE_VARIANTS[camera.state]),
      " ",
      camera.error,
    ],
    camera.frames.toLocaleString(),
    camera.dropped.toLocaleString(),
    `${camera.lag.toFixed(1)} s`,
    camera.decisions.toLocaleString(),
    h("code", {}, camera.url),
  ]);
  const header = ["Name", "State", "Frames", "Dropped", "Lag", "Decisions", "Address"];
  const command = h("code", {}, "kithface camera add NAME URL");
  return table(header, rows, "There are no cameras. Add one with ", command, ".");
}

function renderIdentifyForm() {
  const output = h("div", { "aria-live": "polite" });
  const identify = async (formData) => {
    replaceChildren(output, hint("Looking…"));
    const { results } = await fetchJson("POST", "/identify", { form: formData }).finally(() =>
      replaceChildren(output),
    );
    const rows = results.map((result, index) => [
      index + 1,
      renderPersonLink(result),
      formatScore(result),
    ]);
    const resultTable = table(["Face", "Who", "Score"], rows, "No face was found.");
    replaceChildren(output, renderAnnotatedImage(formData.get("file"), results), resultTable);
  };
  const onchange = () => identifyForm.requestSubmit();
  const alignedCheckbox = h("input", { type: "checkbox", name: "aligned" });
  const identifyForm = form(
    identify,
    h("label", {}, alignedCheckbox, "It is a ready, aligned crop"),
    dropZone("Drop a photo or a clip here. It does not update the gallery.", "file", { onchange }),
  );
  return card("Try a photo", identifyForm, output);
}

/** Draws a numbered box on each face. The element removes itself if `file` is not an image. */
function renderAnnotatedImage(file, results) {
  const onload = () => {
    URL.revokeObjectURL(image.src);
    const size = [image.naturalWidth, image.naturalHeight];
    image.width = Math.min(size[0], (360 * size[0]) / size[1]);
    results.forEach(({ box }, index) => {
      if (!box) return;
      const [left, top, width, height] = box.map((value, i) => `${(100 * value) / size[i % 2]}%`);
      Object.assign(container.appendChild(h("span", {}, index + 1)).style, {
        left,
        top,
        width,
        height,
      });
    });
  };
  const src = URL.createObjectURL(file);
  const image = h("img", { src, alt: "The photo", onload, onerror: () => container.remove() });
  const container = h("div", { class: "photo" }, image);
  return container;
}
