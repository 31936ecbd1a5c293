// Keeps a page fresh by fetching it again. Everything else works without a script.
"use strict";

const PAUSE_MS = 2000;
const TIMEOUT_MS = 30000;
const REACTION_MS = 1000;
const NOTICE_MS = 8000;
const DRIFT_PX = 4;
const CHANGES = "form[method=post]";

// Changes only what differs, so that focus, selected text and a click under way all survive.
// Returns the node that is in the page afterwards.
function patch(old, fresh) {
  // A form is replaced whole when its meaning changes, so a press cannot land on another action.
  if (old.nodeName !== fresh.nodeName || (old.nodeName === "FORM" && !old.isEqualNode(fresh))) {
    const focused = old.contains(document.activeElement);
    old.replaceWith(fresh);
    if (focused) fresh.querySelector?.("button, a")?.focus({ preventScroll: true });
    return fresh;
  }
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return old;
  }
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    if (name === "open") continue; // The reader decides what is unfolded.
    const value = fresh.getAttribute(name);
    if (value === null) old.removeAttribute(name);
    else if (value !== old.getAttribute(name)) old.setAttribute(name, value);
  }
  patchChildren(old, fresh);
  return old;
}

function patchChildren(old, fresh) {
  const [olds, freshes] = [byKey(old), byKey(fresh)];
  for (const [key, node] of olds) if (!freshes.has(key)) node.remove();
  let previous = null;
  for (const [key, node] of freshes) {
    if (olds.has(key)) {
      previous = patch(olds.get(key), node);
      continue;
    }
    // Among rows with buttons, a new one goes last, where it pushes no other aside.
    if (old.hasAttribute("data-keeps-rows")) old.append(node);
    else if (previous) previous.after(node);
    else old.prepend(node);
    previous = node;
  }
}

// A node is known by its data-key or id, or else by how far it is behind a node that has one.
function byKey(parent) {
  const nodes = new Map();
  let [name, distance] = ["", 0];
  for (const node of parent.childNodes) {
    const own = node.dataset?.key ?? node.id;
    [name, distance] = own && !nodes.has(`0 ${own}`) ? [own, 0] : [name, distance + 1];
    while (nodes.has(`${distance} ${name}`)) distance += 1;
    nodes.set(`${distance} ${name}`, node);
  }
  return nodes;
}

// A refresh can put a button where the reader was aiming at another. Such a button asks first: for
// a moment after it moved, and for as long as the pointer that it arrived under stays on it.
const movedAt = new WeakMap();
let pointer = null;
let arrivedUnderPointer = null;

function formUnderPointer() {
  return pointer && document.elementFromPoint(pointer.clientX, pointer.clientY)?.closest(CHANGES);
}

function noteMovedButtons(update) {
  const places = () => new Map([...document.querySelectorAll(CHANGES)].map((form) => [form, form.getBoundingClientRect()]));
  const [before, aimedAt] = [places(), formUnderPointer()];
  update();
  for (const [form, place] of places()) {
    const old = before.get(form);
    if (!old || Math.hypot(place.x - old.x, place.y - old.y) > DRIFT_PX) movedAt.set(form, performance.now());
  }
  if (formUnderPointer() !== aimedAt) arrivedUnderPointer = formUnderPointer();
}

function followPointer(event) {
  pointer = event;
  if (formUnderPointer() !== arrivedUnderPointer) arrivedUnderPointer = null;
}

function askIfUnintended(event) {
  const form = event.target.closest(CHANGES);
  if (!form) return;
  const moved = form === arrivedUnderPointer || performance.now() - movedAt.get(form) < REACTION_MS;
  const subject = (form.closest("tr")?.querySelector("th") ?? document.querySelector("h1")).innerText;
  const question = `The page has changed, and this button has moved.\n\n${form.innerText.trim()}: ${subject}?`;
  // The second click of a double click can land on the page that the first one led to.
  if (event.detail > 1 || (moved && !confirm(question))) event.preventDefault();
}

async function fetchMain() {
  // Built from its parts, because fetch refuses an address that holds a password.
  const response = await fetch(location.origin + location.pathname + location.search, {
    headers: { "X-Liteq-Refresh": "1" },
    signal: AbortSignal.timeout(TIMEOUT_MS),
  });
  const main = new DOMParser().parseFromString(await response.text(), "text/html").querySelector("main");
  // The page that waits for a new project's store comes with an error's status, and is live.
  return response.ok || response.status === 404 || main?.hasAttribute("data-live") ? main : null;
}

async function keepFresh(main) {
  let took = 0;
  while (main.hasAttribute("data-live")) {
    // A large store is asked less often: one tab takes at most a tenth of its time.
    await new Promise((wake) => setTimeout(wake, Math.min(TIMEOUT_MS, Math.max(PAUSE_MS, 9 * took))));
    if (document.hidden) continue;
    const began = performance.now();
    const fresh = await fetchMain().catch(() => null);
    noteMovedButtons(() => {
      document.getElementById("stale").hidden = Boolean(fresh);
      if (fresh) patch(main, fresh);
    });
    took = performance.now() - began;
  }
}

function centreOnThisJob() {
  const picture = document.getElementById("picture");
  const box = picture?.querySelector("[aria-current]").parentNode.getBBox();
  if (box) picture.scrollLeft = box.x + (box.width - picture.clientWidth) / 2;
}

document.addEventListener("pointerover", followPointer);
document.addEventListener("pointermove", followPointer);
document.addEventListener("click", askIfUnintended);
// After Back, a browser refills the form with what was typed last, above the earlier results.
addEventListener("pageshow", (event) => {
  if (event.persisted) document.querySelectorAll("main form").forEach((form) => form.reset());
});
setTimeout(() => document.getElementById("notice")?.remove(), NOTICE_MS);
centreOnThisJob();
keepFresh(document.querySelector("main"));
