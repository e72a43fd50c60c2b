import { getJson } from "./api.js";
import { bytes, counted, element } from "./dom.js";

export async function storesPage(section) {
  const status = await getJson("v1/status");
  const headline =
    status.can_lose < 0
      ? `Some images cannot be read until ${counted(-status.can_lose, "more store")} can be reached`
      : `${counted(status.can_lose, "more store")} can be lost`;
  const warnings = [
    status.can_lose_sites < status.can_lose &&
      `Some stores share a disk or host, and ${status.can_lose_sites || "none"} of those can be lost.`,
    !status.writable && "Too few stores answer for a write.",
    status.degraded_packs > 0 && `Degraded until a repair: ${counted(status.degraded_packs, "pack")}.`,
    status.rotating && "A key rotation is not finished.",
  ];
  const refresh = element("button", { onclick: () => storesPage(section) }, "Refresh");
  section.replaceChildren(
    element("div", { className: "row" }, element("h2", { className: status.can_lose > 0 ? "" : "bad" }, headline), refresh),
    element("div", { className: "grid" }, ...status.stores.map(card)),
    element(
      "p",
      {},
      `The vault is ${status.privacy}, and reading needs ${status.needed} of its ${status.stores.length} stores. `,
      `They hold ${bytes(status.stored_bytes)} in all.`,
    ),
    ...warnings.filter(Boolean).map((warning) => element("p", { className: "bad" }, warning)),
  );
}

function card(store) {
  const trouble = store.problem ?? (store.missing_shards ? `lacks ${counted(store.missing_shards, "shard")}` : null);
  return element(
    "div",
    { className: "card" },
    element("strong", {}, store.location),
    element("div", { className: trouble ? "bad" : "good" }, trouble ?? "ok"),
    element("div", { className: "faint" }, store.site),
  );
}
