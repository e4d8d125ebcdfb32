// The versions as a tree: a column for each generation, and a row for each branch.

import { h, svg } from "./dom.js";

const [NODE_WIDTH, NODE_HEIGHT, COLUMN_STEP, ROW_STEP] = [150, 52, 190, 66];
const GATE_LABELS = { true: "passed the gate", false: "held by the gate", null: "not gated" };

export function renderLineageGraph(models, selectedVersion) {
  const childrenByParent = Map.groupBy(models, (model) => model.parent);
  const shapes = [];
  let [rowCount, graphWidth] = [0, 0];
  const layOutSubtree = (model, x, parentY) => {
    const y = 3 + rowCount * ROW_STEP;
    if (parentY != null) {
      const halfGap = (COLUMN_STEP - NODE_WIDTH) / 2;
      const d = `M${x - 2 * halfGap} ${parentY}h${halfGap}V${y + NODE_HEIGHT / 2}H${x}`;
      shapes.push(svg("path", { d }));
    }
    shapes.push(renderNode(model, x, y, model.version === selectedVersion));
    graphWidth = Math.max(graphWidth, x + NODE_WIDTH + 3);
    if (!childrenByParent.has(model.version)) rowCount += 1;
    for (const child of childrenByParent.get(model.version) ?? []) {
      layOutSubtree(child, x + COLUMN_STEP, y + NODE_HEIGHT / 2);
    }
  };
  childrenByParent.get(null).forEach((root) => layOutSubtree(root, 3));
  const size = { width: graphWidth, height: rowCount * ROW_STEP };
  return h("div", { class: "scroll" }, svg("svg", { class: "graph", ...size }, shapes));
}

function renderNode({ version, method, champion, passed }, x, y, isSelected) {
  const state = champion ? "serving" : GATE_LABELS[passed];
  const label = `Version ${version}, ${method}, ${state}`;
  return svg(
    "a",
    { href: `#/models/${version}`, "aria-label": label, "aria-current": isSelected },
    svg("rect", { x, y, width: NODE_WIDTH, height: NODE_HEIGHT, rx: 8 }),
    svg("text", { x: x + 12, y: y + 22 }, `v${version} · ${method}`),
    svg("text", { x: x + 12, y: y + 40, class: champion ? "success" : "muted" }, state),
  );
}
