import { call, getJson } from "./api.js";
import { element } from "./dom.js";

export async function auditPage(section) {
  const run = element("button", { className: "primary" }, "Run an audit");
  const earlier = element("select", { ariaLabel: "Report", onchange: () => show(earlier.value) });
  const save = element("a", { download: "corevault-audit.html", hidden: true }, "Save");
  const report = element("div", {}, "An audit tests a sample of what the stores hold for leaks.");

  async function show(id) {
    const page = await (await call(`v1/audits/${id}/report`, { accept: "text/html" })).blob();
    URL.revokeObjectURL(save.href);
    Object.assign(save, { href: URL.createObjectURL(page), hidden: false });
    report.replaceChildren(element("iframe", { sandbox: "", title: "The audit's report", src: save.href }));
  }

  async function showNewest() {
    const audits = await getJson("v1/audits");
    const when = (audit) => new Date(1000 * audit.created).toLocaleString();
    earlier.replaceChildren(...audits.map((audit) => element("option", { value: audit.id }, `${when(audit)}: ${audit.verdict}`)));
    earlier.hidden = !audits.length;
    if (audits.length) await show(audits[0].id);
  }

  run.onclick = async () => {
    run.disabled = true;
    try {
      await call("v1/audits", { method: "POST" });
      await showNewest();
    } finally {
      run.disabled = false;
    }
  };
  section.replaceChildren(element("div", { className: "row" }, element("h2", {}, "Audit"), earlier, save, run), report);
  await showNewest();
}
