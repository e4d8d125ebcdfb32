import { download, fetchJson, getJson } from "./api.js";
import {
  asyncRegion,
  button,
  card,
  definitionList,
  dropZone,
  faceImages,
  field,
  form,
  formatTime,
  h,
  hint,
  row,
  showConfirmDialog,
  showNotice,
  submitButton,
  table,
} from "./dom.js";

const MAX_LISTED_PEOPLE = 200;
const MAX_ENROLLED_FACES = 12;

export function renderPeoplePage(user, id) {
  const searchField = field("Search", "search", {
    type: "search",
    oninput: () => listRegion.reload(),
  });
  const listRegion = asyncRegion(() => loadPersonList(searchField.control.value, id));
  const placeholder = card(
    "Details",
    hint("Choose someone, to see what their ensemble has learned."),
  );
  const detailRegion = id
    ? asyncRegion(() => loadProfile(user, id, () => detailRegion.reload()))
    : placeholder;
  const sidebar = h(
    "div",
    {},
    card("Enrolled", searchField, listRegion),
    user.hasRole("operator") && renderEnrollmentForm(),
  );
  return h("div", { class: "split" }, sidebar, detailRegion);
}

async function loadPersonList(search, selectedId) {
  const { people, total } = await getJson("/people", { search, limit: MAX_LISTED_PEOPLE });
  if (!total) return hint(search ? "Nobody has that name." : "Nobody is enrolled yet.");
  const renderItem = ({ id, name }) =>
    h("li", {}, h("a", { href: `#/people/${id}`, "aria-current": id === selectedId }, name));
  const truncationHint =
    total > people.length && hint(`${people.length} of ${total}. Search for the rest.`);
  return [h("ul", { class: "names" }, people.map(renderItem)), truncationHint];
}

function renderEnrollmentForm() {
  const enroll = async (formData) => {
    const expiryDate = formData.get("expires");
    if (expiryDate) formData.set("expires", new Date(`${expiryDate}T00:00`).toISOString());
    const response = await fetchJson("POST", "/people", { form: formData });
    showNotice(`Enrolled ${response.name} from ${response.photos} face(s).`);
    const fragment = `#/people/${response.id}`;
    if (location.hash === fragment) dispatchEvent(new Event("hashchange"));
    location.hash = fragment;
  };
  const checkbox = (label, name) => h("label", {}, h("input", { type: "checkbox", name }), label);
  const fields = [
    field("Name", "name", { required: true, autocomplete: "off" }),
    dropZone("Drop photos or a clip here", "files", { multiple: true }),
    field("Basis, such as consent", "basis"),
    field("Erase on (optional)", "expires", { type: "date" }),
    checkbox("These are ready, aligned crops", "aligned"),
    checkbox("Allow a look-alike of someone enrolled", "allow_duplicate"),
    checkbox("Allow photos that do not match this name's earlier ones", "allow_mismatch"),
  ];
  return card("Enrol", form(enroll, fields, submitButton("Enrol")));
}

async function loadProfile(user, id, reload) {
  const profile = await getJson(`/people/${id}`);
  const isOperator = user.hasRole("operator");
  const renderFaces = (numbers, maxCount, alt) =>
    isOperator &&
    faceImages(
      numbers.slice(0, maxCount).map((number) => `/people/${id}/faces/${number}`),
      alt,
    );
  const createUndoHandler = (update) => async () => {
    await fetchJson("DELETE", `/people/${id}/learned/${update.id}`);
    showNotice("Undone.");
    await reload();
  };
  const enrollmentRows = profile.enrolments.map((enrollment) => [
    formatTime(enrollment.at),
    enrollment.by,
    enrollment.basis ?? "Not stated",
    enrollment.faces,
  ]);
  const updateRows = profile.learned.map((update) => [
    renderFaces(update.faces, 4, "A learned face") || update.faces.length,
    formatTime(update.first_seen),
    update.camera ?? "–",
    update.score.toFixed(2),
    isOperator && button("Undo", createUndoHandler(update)),
  ]);
  const emptyMessage = "Nothing yet. Sure matches from cameras appear here, and can be undone.";
  return card(
    profile.name,
    renderFaces(profile.faces, MAX_ENROLLED_FACES, "An enrolled face"),
    h("h3", {}, "Enrolments"),
    table(["When", "By", "Basis", "Faces"], enrollmentRows),
    profile.expires && definitionList([["To be erased", formatTime(profile.expires)]]),
    h("h3", {}, "Learned since"),
    table(["Faces", "Seen", "Camera", "Score", ""], updateRows, emptyMessage),
    isOperator && renderActions(profile),
  );
}

function renderActions({ id, name }) {
  const form = new URLSearchParams({ name });
  const forget = async () => {
    await fetchJson("POST", "/forget", { form });
    showNotice("Forgotten.");
    location.hash = "#/people";
  };
  const warning = "Their name, faces and ensemble are erased for good.";
  const confirmForget = () => showConfirmDialog(`Forget ${name}?`, warning, "Forget", forget);
  return row(
    button("Export their data", () => download(`${id}.zip`, "POST", "/export", { form })),
    button("Forget…", confirmForget, { class: "danger" }),
  );
}
