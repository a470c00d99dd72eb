// The server renders every page, and each works without this script. The script keeps pages up to
// date, asks for the steps of a bulk action, and adds the keyboard's shortcuts.

const refreshMillis = 2000;
const timeoutMillis = 20000;
const main = /** @type {HTMLElement} */ (document.getElementById("main"));
const notice = document.getElementById("notice");
const offline = /** @type {HTMLElement} */ (document.getElementById("offline"));

/**
 * Makes a node like another. It changes only what differs, so that the focus, selected text and
 * typed input stay.
 * @param {ChildNode} node
 * @param {ChildNode} model
 */
function morph(node, model) {
  if (node === notice || node.isEqualNode(model)) return;
  if (!(node instanceof Element && model instanceof Element) || !sameKind(node, model)) {
    node.replaceWith(model);
    return;
  }
  for (const name of node.getAttributeNames()) {
    if (!model.hasAttribute(name)) node.removeAttribute(name);
  }
  for (const { name, value } of model.attributes) {
    if (node.getAttribute(name) !== value) node.setAttribute(name, value);
  }
  const children = [...node.childNodes];
  const models = [...model.childNodes];
  for (const [i, child] of models.entries()) {
    if (i < children.length) morph(children[i], child);
    else node.append(child);
  }
  for (const extra of children.slice(models.length)) extra.remove();
}

/**
 * Rows have IDs, so a box that was ticked for one message never comes to stand for another.
 * @param {Element} a
 * @param {Element} b
 */
function sameKind(a, b) {
  return ["id", "name"].every((name) => a.getAttribute(name) === b.getAttribute(name)) && a.tagName === b.tagName;
}

/**
 * Updates an element from the one with the same ID in another page, if that has one.
 * @param {Element} element
 * @param {Document} page
 */
function update(element, page) {
  const model = page.getElementById(element.id);
  const row = document.activeElement?.closest("tr")?.id;
  if (model) morph(element, model);
  if (row && document.activeElement === document.body) focusRow(document.getElementById(row));
  return model !== null;
}

/** @param {Response} response */
async function parse(response) {
  return new DOMParser().parseFromString(await response.text(), "text/html");
}

/**
 * Fetch refuses a URL with a password, which a relative one takes over from the page's own.
 * @param {string} relative
 */
function resolve(relative) {
  return new URL(relative, location.origin + location.pathname + location.search);
}

/** @param {string} source The value of data-refresh. */
async function refresh(source) {
  const response = await fetch(resolve(source === "all" ? "" : source), { signal: AbortSignal.timeout(timeoutMillis) });
  const page = await parse(response);
  if (!page.getElementById(main.id)) throw new Error(`status ${response.status}, and no page of the dashboard`);
  if (source === "all" || response.status === 403 || response.status === 404) {
    document.title = page.title;
    update(main, page);
    showSelection();
  } else if (response.status === 200) {
    for (const part of main.querySelectorAll("[data-live]")) update(part, page);
  } else {
    throw new Error(`status ${response.status}`);
  }
}

async function keepFresh() {
  const source = main.dataset.refresh;
  if (source && !document.hidden) {
    offline.hidden = await refresh(source).then(
      () => true,
      () => false,
    );
  }
  setTimeout(keepFresh, refreshMillis);
}

let stopAsked = false;

/**
 * Takes the steps of a bulk action until it ends, fails or is stopped. A step that failed may have
 * been made, so only the viewer repeats it.
 * @param {HTMLFormElement} form
 */
async function runJob(form) {
  stopAsked = false;
  try {
    do {
      document.body.classList.add("working");
      const body = new URLSearchParams([...new FormData(form)].map(([name, value]) => [name, String(value)]));
      const response = await fetch(resolve("./apply"), { method: "POST", body });
      if (response.redirected) {
        location.replace(response.url);
        return;
      }
      const page = await parse(response);
      if (!update(form, page) && !update(main, page)) throw new Error(`status ${response.status}`);
    } while (!stopAsked && form.isConnected && form.hasAttribute("data-continue"));
  } catch {
    offline.hidden = false;
  }
  document.body.classList.remove("working");
  form.querySelector("button.primary")?.removeAttribute("disabled");
  /** @type {HTMLElement | null} */ (form.querySelector("a.button"))?.focus();
}

/** @param {string} selector */
function boxes(selector) {
  return [.../** @type {NodeListOf<HTMLInputElement>} */ (main.querySelectorAll(`#list input${selector}`))];
}

function showSelection() {
  const [[all], [page], rows] = [boxes("[name=all]"), boxes("[data-select-page]"), boxes("[name=id]")];
  const output = main.querySelector("#list output");
  if (!output) return;
  const n = rows.filter((box) => box.checked).length;
  page.checked = n === rows.length;
  page.indeterminate = n > 0 && !page.checked;
  for (const box of [page, ...rows]) box.disabled = all.checked;
  output.textContent = all.checked || n === 0 ? "" : `${n} selected`;
  for (const button of main.querySelectorAll("#list button")) button.toggleAttribute("disabled", n === 0 && !all.checked);
}

/** @param {Element | null | undefined} row */
function focusRow(row) {
  /** @type {HTMLElement | null | undefined} */ (row?.querySelector("[data-row]"))?.focus();
}

/** @param {number} step */
function moveFocus(step) {
  const rows = [...main.querySelectorAll("tbody tr")];
  const at = rows.findIndex((row) => row.contains(document.activeElement));
  focusRow(rows[Math.max(0, at + step)]);
}

/** @param {Element | null | undefined} element */
function press(element) {
  if (element instanceof HTMLElement) element.click();
}

/** @type {Record<string, (() => void) | undefined>} */
const shortcuts = {
  "/": () => /** @type {HTMLElement | null} */ (main.querySelector("input[type=search]"))?.focus(),
  j: () => moveFocus(1),
  k: () => moveFocus(-1),
  x: () => press(document.activeElement?.closest("tr")?.querySelector("input[type=checkbox]")),
  Escape: () => press(main.querySelector("[data-back], [data-stop]")),
};

document.addEventListener("keydown", (event) => {
  const typing = event.target instanceof Element && event.target.matches("input:not([type=checkbox]), textarea, select");
  const shortcut = shortcuts[event.key];
  if (!shortcut || event.ctrlKey || event.metaKey || event.altKey || (typing && event.key !== "Escape")) return;
  if (!typing) event.preventDefault();
  shortcut();
});

document.addEventListener("change", ({ target }) => {
  if (target instanceof HTMLInputElement && target.matches("[data-select-page]")) {
    for (const box of boxes("[name=id]")) box.checked = target.checked;
  }
  showSelection();
});

document.addEventListener("click", ({ target }) => {
  if (target instanceof Element && target.matches("[data-stop]")) stopAsked = true;
});

document.addEventListener("submit", (event) => {
  const form = event.target;
  if (!(form instanceof HTMLFormElement) || form.method !== "post") return;
  // A second click would send a message twice.
  event.submitter?.toggleAttribute("disabled", true);
  if (form.matches("#job")) {
    event.preventDefault();
    runJob(form);
  }
});

// The browser restores ticked boxes and disabled buttons when the viewer comes back to a page.
window.addEventListener("pageshow", () => {
  for (const button of main.querySelectorAll("form[method=post] button")) button.removeAttribute("disabled");
  showSelection();
});

// A notice is for this visit, and not for a reload or a bookmark.
const address = new URL(location.href);
if (address.searchParams.has("done")) {
  for (const name of ["done", "n", "skipped"]) address.searchParams.delete(name);
  history.replaceState(null, "", address);
}

const job = main.querySelector("#job[data-continue]");
if (job instanceof HTMLFormElement) runJob(job);
setTimeout(keepFresh, refreshMillis);
