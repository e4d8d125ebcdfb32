import { fetchJson, getJson } from "./api.js";
import { formatScore } from "./decisions.js";
import {
  asyncRegion,
  badge,
  button,
  card,
  definitionList,
  faceImages,
  formatTime,
  h,
  hint,
  row,
  showNotice,
} from "./dom.js";

const PAGE_SIZE = 10;
const OUTCOME_MESSAGES = {
  confirmed: "Confirmed.",
  pending: "Noted. A second reviewer must confirm it too.",
  rejected: "Rejected. Its face is deleted, and its update is reverted.",
};

export function renderReviewPage(user) {
  // A match that awaits a second reviewer stays in the queue, so paging needs a cursor.
  let before;
  const queue = asyncRegion(async () => {
    const { decisions } = await getJson("/decisions", {
      to_review: true,
      limit: PAGE_SIZE,
      before,
    });
    if (!decisions.length) return card("Nothing to review", hint("Recent matches appear here."));
    const loadNextPage = async () => {
      before = decisions.at(-1).changed;
      await queue.reload();
      queue.querySelector("button")?.focus();
    };
    const cards = await Promise.all(
      decisions.map((decision) => loadMatchCard(decision, loadNextPage)),
    );
    return [cards, decisions.length === PAGE_SIZE && button("Skip to older matches", loadNextPage)];
  });
  const quorumHint =
    user.reviewers > 1 && " Two people must confirm each; one rejection is enough.";
  return [hint("A match is only a candidate. Is this the enrolled person?", quorumHint), queue];
}

async function loadMatchCard(decision, onQueueEmpty) {
  const profile = await getJson(`/people/${decision.person}`);
  const createReviewHandler = (verdict) => async () => {
    const response = await fetchJson("POST", `/decisions/${decision.id}/review`, {
      json: { verdict },
    });
    showNotice(OUTCOME_MESSAGES[response.verdict]);
    const queue = element.parentElement;
    const nextButton = element.nextElementSibling?.querySelector("button");
    element.remove();
    if (!queue.querySelector("section")) return onQueueEmpty();
    (nextButton ?? queue.querySelector("button")).focus();
  };
  const renderFigure = (caption, paths) =>
    h("figure", {}, h("figcaption", {}, caption), faceImages(paths, `${caption} face`));
  const enrolledFacePaths = profile.faces
    .slice(0, 3)
    .map((number) => `/people/${profile.id}/faces/${number}`);
  const details = [
    ["Seen", formatTime(decision.first_seen)],
    ["Camera", decision.camera ?? "–"],
    ["Score", formatScore(decision)],
  ];
  if (decision.review) details.push(["State", badge("Confirmed once", "warning")]);
  const figures = [
    renderFigure("Seen", [`/decisions/${decision.id}/face`]),
    renderFigure("Enrolled", enrolledFacePaths),
  ];
  const element = card(
    profile.name,
    h("div", { class: "pair" }, figures, h("div", {}, definitionList(details))),
    row(
      button("Confirm", createReviewHandler("confirmed"), { class: "primary" }),
      button("Reject", createReviewHandler("rejected"), { class: "danger" }),
    ),
  );
  return element;
}
