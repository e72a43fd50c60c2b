import { call, datasetPath, getJson, may } from "./api.js";
import { bytes, counted, element, showBlob, table } from "./dom.js";
import { openImage } from "./image.js";

const PAGE = 48;

export async function datasetsPage(section) {
  const datasets = await getJson("v1/datasets");
  const name = (dataset) =>
    may("read") ? element("button", { onclick: () => browse(section, dataset) }, dataset.name) : dataset.name;
  const rows = datasets.map((d) => [name(d), d.images.toLocaleString("en"), bytes(d.source_bytes), bytes(d.record_bytes)]);
  section.replaceChildren(
    element("h2", {}, "Datasets"),
    rows.length ? table(["name", "images", "sources", "stored as"], rows) : "There are no datasets yet.",
  );
}

function browse(section, dataset) {
  const grid = element("div", { className: "grid" });
  const more = element("button", { hidden: true }, "More");
  const prefix = element("input", { type: "search", placeholder: "Names that start with", ariaLabel: "Prefix" });
  let loading = new AbortController();

  async function load(after) {
    more.hidden = true;
    const { signal } = loading;
    const query = { prefix: prefix.value, after, limit: PAGE };
    const page = await getJson(datasetPath(dataset.name, "images"), { query, signal });
    grid.append(...page.images.map((info) => tile(dataset.name, info, signal)));
    if (!grid.children.length) grid.append("No images.");
    Object.assign(more, { hidden: page.next === null, onclick: () => load(page.next) });
  }

  prefix.oninput = () => {
    loading.abort();
    loading = new AbortController();
    grid.replaceChildren();
    load("");
  };
  const totals = `${counted(dataset.images, "image")}, ${bytes(dataset.source_bytes)} stored as ${bytes(dataset.record_bytes)}`;
  const heading = [element("h2", {}, dataset.name), element("span", { className: "faint" }, totals), prefix];
  section.replaceChildren(element("div", { className: "row" }, ...heading), grid, more);
  load("");
}

function tile(dataset, info, signal) {
  const image = element("img", { alt: "" });
  call(datasetPath(dataset, "images", info.name), { query: { fit: 256 }, accept: "image/png", signal })
    .then((response) => response.blob())
    .then((blob) => showBlob(image, blob));
  return element(
    "button",
    { className: "tile", title: info.name, onclick: () => openImage(dataset, info) },
    image,
    element("span", {}, info.name),
    element("span", { className: "faint" }, info.label),
  );
}
