// Renders decisions, for the pages that list them.

import { badge, formatTime, h, table } from "./dom.js";

const BADGE_VARIANTS = { confirmed: "success", rejected: "danger", pending: "warning" };

export function renderPersonLink({ name, person }) {
  if (name) return h("a", { href: `#/people/${person}` }, name);
  return h("span", { class: "muted" }, person ? "(forgotten)" : "unknown");
}

export const formatScore = ({ score, threshold, live }) =>
  `${score.toFixed(2)} against ${threshold.toFixed(2)}${live === false ? ", not live" : ""}`;

export function renderDecisionTable(decisions, ...emptyMessage) {
  const rows = decisions.map((decision) => [
    formatTime(decision.first_seen),
    decision.camera ?? "–",
    renderPersonLink(decision),
    formatScore(decision),
    h("a", { href: `#/models/${decision.model}` }, `v${decision.model}`),
    decision.review
      ? badge(decision.review, BADGE_VARIANTS[decision.review])
      : !decision.final && badge("in view"),
    h("code", {}, decision.id),
  ]);
  return table(["Seen", "Camera", "Who", "Score", "Model", "State", "Id"], rows, emptyMessage);
}
