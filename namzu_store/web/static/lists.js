// Every view is a whole page at a URL. The script fetches such pages and takes parts of them:
// to page a list without end, and to keep it live. The scripts are served as one module.

const $ = (id, page = document) => page.getElementById(id);
const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const POLL_EVERY = 1000;
const MOST_PAGES_RESTORED = 30;

// Each part as the server gave it, before the reader opened or marked anything in it.
const given = new WeakMap();

function note(parts) {
  for (const part of parts) if (!given.has(part)) given.set(part, part.outerHTML);
}

function say(words) {
  $("status").textContent = words;
}

// Gives no page if it still has the tag `etag`.
async function load(url, { etag, signal } = {}) {
  const response = await fetch(url, { signal, headers: etag ? { "If-None-Match": etag } : {} });
  if (response.status === 403) throw new Error("Open the URL that namzu-index serve printed.");
  if (response.status === 304) return { etag };
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  const failure = response.ok ? null : page.querySelector("[role=alert]")?.textContent ?? "That failed.";
  return { page, failure, etag: response.headers.get("ETag") };
}

function report(error) {
  if (error.name === "AbortError") return;
  say(error instanceof TypeError ? "The viewer is not running." : error.message);
}

// Keeps what is open, and the focus.
function replace(old, fresh) {
  if (given.get(old) === fresh.outerHTML) return;
  note([fresh]);
  const folds = all("details", fresh), stops = "a, summary, button";
  all("details", old).forEach((fold, n) => folds[n] && (folds[n].open ||= fold.open));
  const focused = all(stops, old).indexOf(document.activeElement);
  old.replaceWith(fresh);
  all(stops, fresh)[focused]?.focus({ preventScroll: true });
}

function insert(list, item) {
  const order = item.dataset.order, sign = "descending" in list.dataset ? -1 : 1;
  const follows = (other) => other.dataset.order !== order && (other.dataset.order > order ? sign : -sign) > 0;
  let next = null;
  for (let other = list.lastElementChild; order && other && (other === item || follows(other)); other = other.previousElementSibling) {
    if (other !== item) next = other;
  }
  const focused = item.contains(document.activeElement) && document.activeElement;
  list.insertBefore(item, next);
  if (focused) focused.focus({ preventScroll: true });
}

// Items have a `data-order`, and a page of them speaks for the orders `data-from` and `data-to`.
function merge(list, fresh) {
  const items = [...fresh.children], ids = new Set(items.map((item) => item.id));
  const { from, to } = fresh.dataset;
  for (const old of [...list.children]) {
    if (!ids.has(old.id) && from <= old.dataset.order && old.dataset.order < to) old.remove();
  }
  for (const item of items) {
    const old = item.id && $(item.id);
    if (old) replace(old, item);
    else note([item]);
    if (old?.dataset.order !== item.dataset.order || !old) insert(list, item);
  }
}

// What the reader is looking at stays where it is, whatever comes in above it.
function steadily(list, change) {
  const scroller = list.closest("aside") ?? document.scrollingElement;
  const edge = Math.max(0, scroller.getBoundingClientRect().top);
  const inSight = [...list.children].filter((item) => !item.matches(".turn") && item.getBoundingClientRect().bottom > edge);
  const before = inSight.slice(0, 4).map((item) => [item, item.getBoundingClientRect().top]);
  change();
  const [item, top] = before.find(([item]) => item.isConnected) ?? [];
  if (item) scroller.scrollTop += item.getBoundingClientRect().top - top;
}

function takeLink(list, page, direction) {
  const id = `${list.id}-${direction}`;
  if ($(id) && $(id, page)) $(id).replaceWith($(id, page));
}

async function extend(link) {
  if (link.ariaBusy) return;
  link.ariaBusy = "true";
  const { extends: id, direction } = link.dataset;
  try {
    const { page, failure } = await load(link.href);
    if (failure) throw new Error(failure);
    if (!link.isConnected) return;
    const list = $(id), fresh = $(id, page), known = new Set(list.children);
    const hadFocus = link === document.activeElement;
    steadily(list, () => {
      merge(list, fresh);
      takeLink(list, page, direction);
    });
    if (direction === "later" && fresh.dataset.live) list.dataset.live = fresh.dataset.live;
    if (hadFocus) [...list.children].find((item) => !known.has(item))?.querySelector("a")?.focus();
    if (!list.closest("aside")) extended.push(`${id}-${direction}`);
    arrived();
  } catch (error) {
    report(error);
  } finally {
    link.ariaBusy = null;
  }
}

const nearing = new IntersectionObserver(
  (changes) => changes.forEach(({ target, isIntersecting }) => isIntersecting && extend(target)),
  { rootMargin: "700px" },
);

// Runs whenever parts have come in.
function arrived() {
  note(all("[data-fresh], [data-order]"));
  nearing.disconnect();
  if (isSettled) all("a[data-extends]").forEach((link) => nearing.observe(link));
  document.dispatchEvent(new Event("arrived"));
}

// The last part with a `data-live` is fetched again while the tab is in sight. Nothing stays open
// on the server, so a tab that is hidden or closed costs nothing.
let polled = {};

async function poll() {
  const part = all("[data-live]").at(-1), url = part?.dataset.live;
  if (!part || document.hidden) return;
  const { page, etag, failure } = await load(url, polled.url === url ? polled : {});
  if (failure) throw new Error(failure);
  if (polled.failed) say("");
  polled = { url, etag };
  if (!page || !part.isConnected || part.dataset.live !== url) return;
  const fresh = $(part.id, page), root = document.scrollingElement;
  const isList = "to" in part.dataset, growsDown = isList && !("descending" in part.dataset);
  const follows = growsDown && scrollY > 0 && root.scrollHeight - scrollY - innerHeight < 120;
  const change = () => {
    if (isList) merge(part, fresh);
    for (const region of all("[data-fresh]")) if ($(region.id, page)) replace(region, $(region.id, page));
  };
  if (scrollY > 0) steadily(part, change);
  else change();
  if (growsDown && !fresh.dataset.live) delete part.dataset.live; // its last page is another now
  if (isList && !$(`${part.id}-later`).firstChild) takeLink(part, page, "later");
  document.title = page.title;
  if (follows) await catchUp(part);
  arrived();
}

// More than a page may have come since the last look, as when the tab was hidden.
async function catchUp(list) {
  for (let asked; ; await extend(asked)) {
    scrollTo(0, document.scrollingElement.scrollHeight);
    const link = $(`${list.id}-later`).firstChild;
    if (!link || link === asked) return;
    asked = link;
  }
}

async function keepPolling() {
  await poll().catch((error) => {
    polled = { failed: true };
    report(error);
  });
  setTimeout(keepPolling, POLL_EVERY);
}

// Back returns to the same place, with the pages that had been added.
let extended = [], isSettled = false, showsAnotherAddress = false;

function remember() {
  if (isSettled && !showsAnotherAddress) history.replaceState({ extended, y: scrollY }, "");
}

async function restore() {
  const { extended: links = [], y } = history.state ?? {};
  if (y === undefined || links.length > MOST_PAGES_RESTORED) return false;
  for (const id of links) if ($(id)?.firstChild) await extend($(id).firstChild);
  scrollTo(0, y);
  return true;
}

let remembering;
addEventListener("scroll", () => {
  clearTimeout(remembering);
  remembering = setTimeout(remember, 200);
});
addEventListener("click", remember, true);
addEventListener("click", (event) => {
  const link = event.target.closest("a[data-extends]");
  if (!link) return;
  event.preventDefault();
  extend(link);
});
