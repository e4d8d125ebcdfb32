// Signs in, and shows the page that the URL fragment selects.

import { getJson, session } from "./api.js";
import { renderAuditPage } from "./audit.js";
import {
  button,
  card,
  errorMessage,
  field,
  form,
  h,
  hint,
  replaceChildren,
  submitButton,
} from "./dom.js";
import { renderLivePage } from "./live.js";
import { renderModelsPage } from "./models.js";
import { renderPeoplePage } from "./people.js";
import { renderReviewPage } from "./review.js";

const PAGES = {
  People: renderPeoplePage,
  Live: renderLivePage,
  Review: renderReviewPage,
  Models: renderModelsPage,
  Audit: renderAuditPage,
};
const [main, nav, account] = ["main", "nav", "#account"].map((selector) =>
  document.querySelector(selector),
);

function showSignIn() {
  if (main.querySelector("[name=token]")) return;
  const signIn = async (formData) => {
    session.open(formData.get("token").trim());
    if ((await getJson("/status")).role === "camera") {
      session.close();
      throw new Error("That is a camera's token. The console is for operators and auditors.");
    }
    await showCurrentPage();
  };
  const tokenField = field("Token", "token", {
    type: "password",
    required: true,
    autocomplete: "off",
  });
  const help = hint(
    ["The owner's is in the file that ", h("code", {}, "kithface status"), " names. "],
    ["Others get theirs from ", h("code", {}, "kithface token add"), "."],
  );
  const signInCard = card("Sign in", form(signIn, tokenField, submitButton("Sign in")), help);
  replaceChildren(main, h("div", { class: "narrow" }, signInCard))
    .querySelector("input")
    .focus();
  [nav, account].forEach((element) => replaceChildren(element));
  document.querySelector("dialog")?.close();
}

async function showCurrentPage() {
  if (!session.token) return showSignIn();
  let user;
  try {
    user = await getJson("/status");
  } catch (error) {
    if (session.token)
      replaceChildren(main, errorMessage(error.message), button("Try again", showCurrentPage));
    return;
  }
  user.hasRole = (...roles) => [...roles, "admin"].includes(user.role);
  const titles = Object.keys(PAGES).filter(
    (title) => title !== "Review" || user.hasRole("operator"),
  );
  const [, requestedPage, itemId] = location.hash.split("/");
  const currentTitle = titles.find((title) => title.toLowerCase() === requestedPage) ?? titles[0];
  const renderNavLink = (title) =>
    h(
      "a",
      { href: `#/${title.toLowerCase()}`, "aria-current": title === currentTitle && "page" },
      title,
    );
  replaceChildren(nav, titles.map(renderNavLink));
  replaceChildren(account, `${user.caller} (${user.role}) `, button("Sign out", session.close));
  document.title = `${currentTitle} · Kithface`;
  replaceChildren(
    main,
    h("h1", {}, currentTitle),
    PAGES[currentTitle](user, itemId && encodeURIComponent(itemId)),
  ).focus();
}

addEventListener("hashchange", showCurrentPage);
addEventListener("signedout", showSignIn);
showCurrentPage();
