import { call, datasetPath, getJson, session } from "./api.js";
import { bytes, element, showBlob, table } from "./dom.js";

const NETWORKS = { tt: "Tensor train", ht: "Hierarchical Tucker network" };

export function openImage(dataset, info) {
  const closed = new AbortController();
  const { signal } = closed;
  const image = element("img", { alt: info.name });
  const side = element("div", {}, facts(info));
  const close = element("button", { onclick: () => dialog.close() }, "Close");
  const dialog = element(
    "dialog",
    { onclose: () => (closed.abort(), dialog.remove()) },
    element("div", { className: "row" }, element("h2", {}, info.name), close),
    element("div", { className: "split" }, image, side),
  );
  document.querySelector("main").append(dialog);
  dialog.showModal();

  // The page's own alert would lie behind the dialog.
  function add(title, content) {
    const place = element("div", { className: "faint" }, "…");
    side.append(element("h3", {}, title), place);
    content.then(
      (node) => place.replaceWith(node),
      (error) => Object.assign(place, { className: "bad", textContent: error.message }),
    );
  }
  call(datasetPath(dataset, "images", info.name), { query: { fit: 1024 }, accept: "image/png", signal })
    .then((response) => response.blob())
    .then((blob) => showBlob(image, blob))
    .catch((error) => image.replaceWith(element("p", { className: "bad" }, error.message)));
  if (info.kind === "cores") add(NETWORKS[info.format], network(dataset, info.name, signal));
  for (const model of session.models) add(`Predictions of ${model}`, predictions(dataset, info.name, model, signal));
}

function facts(info) {
  const text = (value) => (typeof value === "string" ? value : JSON.stringify(value));
  const rows = [
    ["label", info.label ?? "none"],
    ["shape", `${info.shape.join(" × ")}, ${info.dtype}`],
    ["size", `${bytes(info.size)}, from ${bytes(info.source_size)}`],
    ["PSNR", info.psnr === null ? "nothing was lost" : `${info.psnr.toFixed(2)} dB`],
    ...(info.score === null ? [] : [["screening score", info.score.toFixed(2)]]),
    ...Object.entries(info.metadata).map(([key, value]) => [key, text(value)]),
  ];
  return element("table", {}, ...rows.map(([key, value]) => element("tr", {}, element("th", {}, key), element("td", {}, value))));
}

async function network(dataset, name, signal) {
  const cores = await getJson(datasetPath(dataset, "networks", name), { signal });
  const items = cores.map((core) => element("li", {}, core.shape.join(" × "), element("span", {}, core.modes.join(", "))));
  return element("ol", { className: "network" }, ...items);
}

async function predictions(dataset, name, model, signal) {
  const response = await call(datasetPath(dataset, "classify"), { method: "POST", json: { model, name }, signal });
  const lines = (await response.text()).trim().split("\n").map((line) => JSON.parse(line));
  const found = lines.find((line) => line.name === name);
  if (!found) throw new Error(lines.at(-1).problem.detail);
  return table(["class", "score"], found.top.map((best) => [best.name, `${(100 * best.score).toFixed(1)}%`]));
}
