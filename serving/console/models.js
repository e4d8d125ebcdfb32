import { fetchJson, getJson } from "./api.js";
import {
  asyncRegion,
  badge,
  button,
  card,
  definitionList,
  externalLink,
  field,
  formatTime,
  h,
  hint,
  pollingRegion,
  row,
  showConfirmDialog,
  showNotice,
  table,
} from "./dom.js";
import { renderLineageGraph } from "./lineage.js";

const REBUILD_NOTICE =
  "The gallery is rebuilt first, which can take minutes. Cameras keep working.";
const BADGE_VARIANTS = {
  Completed: "success",
  Promoted: "success",
  Passed: "success",
  Failed: "danger",
  Crashed: "danger",
};
const formatPercent = (rate) => `${(100 * rate).toFixed(1)}%`;
const formatPoints = (change) => `${change < 0 ? "−" : "+"}${Math.abs(100 * change).toFixed(1)}`;

export function renderModelsPage(user, requestedVersion) {
  const versionRegion = asyncRegion(async () => {
    const { models, mlflow_url } = await getJson("/models");
    const championVersion = models.find((model) => model.champion).version;
    const lineage = await getJson(`/models/${requestedVersion ?? championVersion}`);
    const mlflowLink = externalLink(`${mlflow_url}/versions/${lineage.version}`, "Open in MLflow");
    return [
      card("Lineage", renderLineageGraph(models, lineage.version)),
      card(
        `Version ${lineage.version}`,
        renderGateResult(lineage),
        renderMetrics(lineage),
        h("h3", {}, "Origin"),
        renderProvenance(lineage),
        row(
          user.hasRole("admin") &&
            renderPromotionButton(lineage, championVersion, () => versionRegion.reload()),
          mlflowLink,
        ),
      ),
    ];
  });
  return [versionRegion, card("Onboarding runs", pollingRegion(loadRunTable, 10))];
}

function renderGateResult({ gate }) {
  if (!gate) return hint("It has no parent, so the gate had nothing to compare it with.");
  const resultBadge = gate.passed
    ? badge("Passed the gate", "success")
    : badge("Held by the gate", "danger");
  return [
    resultBadge,
    h(
      "ul",
      {},
      gate.reasons.map((reason) => h("li", {}, reason)),
    ),
  ];
}

function renderMetrics({ results, comparisons }) {
  const rows = Object.entries(results).flatMap(([domain, { people, tar_at_far }]) => {
    const comparison = comparisons[domain];
    if (!comparison) {
      return Object.entries(tar_at_far).map(([far, tar]) => [
        domain,
        people,
        far,
        "–",
        formatPercent(tar),
        "–",
      ]);
    }
    const { far, before, after, interval } = comparison;
    return [
      [
        domain,
        people,
        far,
        formatPercent(before),
        formatPercent(after),
        interval.map(formatPoints).join(" to "),
      ],
    ];
  });
  const header = ["Domain", "Test people", "FAR", "Parent's TAR", "TAR", "Change in points (95%)"];
  return table(header, rows, "No results: it was not tested here, or on too few people.");
}

function renderProvenance({ created_at, method, datasets, promotions, space }) {
  return definitionList([
    ["Made", `${formatTime(created_at)}, ${method}`],
    ...datasets.map((dataset) => [
      dataset.role === "target" ? "New domain" : "Source",
      `${dataset.name}: ${dataset.images.toLocaleString()} images of ${dataset.identities.toLocaleString()} people`,
    ]),
    ...promotions.map((promotion) => [
      "Promoted",
      `${formatTime(promotion.at)}, by ${promotion.by}: ${promotion.reason}`,
    ]),
    ["Space", h("code", {}, space)],
  ]);
}

function renderPromotionButton({ version, parent, passed }, championVersion, reload) {
  const createPostHandler = (path) => async (formData) => {
    const response = await fetchJson("POST", path, { json: { reason: formData.get("reason") } });
    showNotice(`Version ${response.version} is serving.`);
    await reload();
  };
  if (version === championVersion) {
    const title = "Go back to the version that this one replaced?";
    return button("Roll back…", () =>
      showConfirmDialog(title, REBUILD_NOTICE, "Roll back", createPostHandler("/rollback")),
    );
  }
  const reasonLabel = `Reason: it has not passed the gate against version ${championVersion}`;
  const reasonField =
    !(passed && parent === championVersion) && field(reasonLabel, "reason", { required: true });
  const promote = createPostHandler(`/models/${version}/promote`);
  const confirmPromotion = () =>
    showConfirmDialog(
      `Promote version ${version}?`,
      REBUILD_NOTICE,
      "Promote",
      promote,
      reasonField,
    );
  return button("Promote…", confirmPromotion, { class: "primary" });
}

async function loadRunTable() {
  const { runs, prefect_url } = await getJson("/runs");
  const rows = runs.map((run) => [
    formatTime(run.started),
    run.flow,
    badge(run.state, BADGE_VARIANTS[run.state] ?? "warning"),
    run.message,
    externalLink(run.url, run.name),
  ]);
  const emptyMessage = [
    "None yet. Start one with ",
    h("code", {}, "kithface onboard DATASET"),
    ".",
  ];
  return [
    table(["Started", "Flow", "State", "Outcome", "In Prefect"], rows, emptyMessage),
    row(externalLink(prefect_url, "Open Prefect")),
  ];
}
