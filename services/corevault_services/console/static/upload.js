import { datasetPath, session, upload } from "./api.js";
import { bytes, counted, element } from "./dom.js";

const AT_ONCE = 6;
const BUSY_TRIES = 60;
// The service checks names too, but one with a slash, or of dots alone, would never reach its route.
const DATASET_NAME = { pattern: String.raw`\s*[^\s.\/][^\/]*`, title: "Letters, digits, '_', '.' and '-'." };

// Uploads go on while other pages are shown, so their outcomes outlive this one.
export const runs = element("div");

addEventListener("beforeunload", (event) => {
  if ([...runs.querySelectorAll("progress")].some((bar) => bar.position < 1)) event.preventDefault();
});

export function uploadPage(section) {
  const dataset = element("input", { ...DATASET_NAME, required: true, value: session.info.datasets[0] ?? "" });
  const [folder, label] = [element("input"), element("input")];
  const exact = element("input", { type: "checkbox" });
  const chooser = element("input", { type: "file", multiple: true, ariaLabel: "Files" });

  function start(files) {
    if (!dataset.reportValidity() || !files.length) return;
    const query = { exact: exact.checked, ...(label.value && { label: label.value }) };
    const [target, prefix] = [dataset.value.trim(), folder.value.replace(/([^/])$/, "$1/")];
    runs.prepend(send([...files], (file) => datasetPath(target, "images", prefix + file.name), query));
  }

  const drop = element("div", { className: "drop" }, "Drop files here, or choose them", chooser);
  drop.ondragover = () => drop.classList.add("over");
  drop.ondragleave = () => drop.classList.remove("over");
  drop.ondrop = (event) => (drop.ondragleave(), start(event.dataTransfer.files));
  chooser.onchange = () => (start(chooser.files), (chooser.value = ""));
  section.replaceChildren(
    element("h2", {}, "Upload"),
    element(
      "div",
      { className: "row" },
      element("label", {}, "Dataset ", dataset),
      element("label", {}, "Folder ", folder),
      element("label", {}, "Label ", label),
      element("label", {}, exact, " Keep every byte"),
    ),
    element("p", { className: "faint" }, "Otherwise photographs are stored lossily, at 40 dB or better."),
    drop,
    runs,
  );
}

function send(files, pathOf, query) {
  const bar = element("progress", { value: 0, max: files.reduce((sum, file) => sum + file.size, 1) });
  const [summary, refusals] = [element("span", { role: "status" }), element("ul", { className: "bad" })];
  const tally = { stored: 0, skipped: 0, refused: 0, size: 0, degraded: false };
  const [waiting, token] = [files.values(), session.token];

  async function store(file, advance) {
    for (let tries = 1; ; tries++) {
      if (session.token !== token) throw new Error("You signed out.");
      try {
        return await upload(pathOf(file), query, file, advance);
      } catch (error) {
        if (error.status !== 429 || tries === BUSY_TRIES) throw error;
        await new Promise((resolve) => setTimeout(resolve, 1000));
      }
    }
  }

  async function work() {
    for (const file of waiting) {
      let sent = 0;
      const advance = (now) => ((bar.value += now - sent), (sent = now));
      try {
        const result = await store(file, advance);
        tally[result.outcome] += 1;
        tally.size += result.outcome === "stored" ? result.info.size : 0;
        tally.degraded ||= result.degraded;
      } catch (error) {
        tally.refused += 1;
        refusals.append(element("li", {}, `${file.name}: ${error.message}`));
      }
      advance(file.size);
      summary.textContent =
        `Of ${counted(files.length, "file")}: ${tally.stored} stored as ${bytes(tally.size)}, ` +
        `${tally.skipped} there already, ${tally.refused} refused.` +
        (tally.degraded ? " Some stores did not take them; run a repair." : "");
    }
  }
  Promise.all(Array.from({ length: AT_ONCE }, work)).then(() => (bar.value = bar.max));
  return element("div", {}, element("div", { className: "row" }, bar, summary), refusals);
}
