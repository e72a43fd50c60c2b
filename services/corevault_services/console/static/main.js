import { getJson, may, session } from "./api.js";
import { auditPage } from "./audit.js";
import { datasetsPage } from "./datasets.js";
import { element, showAlert } from "./dom.js";
import { storesPage } from "./stores.js";
import { runs, uploadPage } from "./upload.js";

const PAGES = [
  ["Datasets", datasetsPage, () => may("read", "infer", "delete")],
  ["Upload", uploadPage, () => may("write")],
  ["Stores", storesPage, () => may("read", "audit")],
  ["Audit", auditPage, () => may("audit") && !session.info.datasets.length],
];
const [nav, account, main] = ["nav", "#account", "main"].map((selector) => document.querySelector(selector));

function open(title, page) {
  showAlert("");
  for (const button of nav.children) button.ariaCurrent = button.textContent === title;
  const section = element("section"); // a slow answer for an earlier page lands off screen
  main.replaceChildren(section);
  page(section);
}

async function signIn(token) {
  // `fetch` would refuse it as a header, in words of its own.
  if (/[^!-~]/.test(token)) throw new Error("That is no token. Paste it alone, without quotes.");
  session.token = token;
  Object.assign(session, await getJson("v1/token"));
  sessionStorage.setItem("token", token);
  const pages = PAGES.filter(([, , allowed]) => allowed());
  nav.replaceChildren(...pages.map(([title, page]) => element("button", { onclick: () => open(title, page) }, title)));
  const who = `${session.info.name || session.info.id}: ${session.info.scopes.join(", ")}`;
  account.replaceChildren(who, element("button", { onclick: signOut }, "Sign out"));
  open(...pages[0]);
}

function signOut() {
  session.token = null;
  sessionStorage.clear();
  for (const node of [nav, account, runs]) node.replaceChildren();
  const token = element("input", { type: "password", required: true, autocomplete: "off", ariaLabel: "Token" });
  const onsubmit = (event) => {
    event.preventDefault();
    signIn(token.value.trim());
  };
  main.replaceChildren(
    element(
      "form",
      { className: "sign-in", onsubmit },
      element("h2", {}, "Sign in with a token"),
      token,
      element("button", { className: "primary" }, "Sign in"),
      element("p", { className: "faint" }, "To make one: ", element("code", {}, "corevault token create --scope admin")),
    ),
  );
  token.focus();
}

addEventListener("unhandledrejection", (event) => {
  event.preventDefault();
  if (event.reason.name === "AbortError") return;
  if (event.reason.status === 401) signOut();
  showAlert(event.reason.message);
});
// A file dropped beside its target would replace the console.
for (const kind of ["dragover", "drop"]) addEventListener(kind, (event) => event.preventDefault());

const kept = session.token;
signOut();
if (kept) signIn(kept);
