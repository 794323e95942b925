
// Search as you type, keys, menus and copying; and the start of it all.

let typing, searching, isBurst = false;

async function update(form) {
  const query = new URLSearchParams([...new FormData(form)].filter(([, value]) => value.trim()));
  const url = form.getAttribute("action") + (query.size ? `?${query}` : "");
  searching?.abort();
  searching = new AbortController();
  const { page, failure } = await load(url, { signal: searching.signal });
  const ids = form.dataset.updates.split(" ");
  for (const id of ids) if ($(id, page)) $(id).replaceWith($(id, page));
  say(failure && !ids.includes("results") ? failure : "");
  if (!failure) {
    // One run of typing is one step for Back.
    history[isBurst ? "replaceState" : "pushState"](null, "", url);
    document.title = page.title;
    isBurst = true;
    extended = [];
  }
  arrived();
}

for (const form of all("form[data-updates]")) {
  const soon = (delay) => {
    clearTimeout(typing);
    typing = setTimeout(() => update(form).catch(report), delay);
  };
  form.addEventListener("input", (event) => soon(event.target.type === "search" ? 90 : 350));
  form.addEventListener("focusout", () => (isBurst = false));
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    soon(0);
  });
}

addEventListener("popstate", () => location.hash === "#main" || location.reload());

function step(forwards) {
  const stops = all("[data-stop], #flow > :is(.prompt, .answer) .stamp");
  const at = stops.indexOf(document.activeElement), top = (stop) => stop.getBoundingClientRect().top;
  const isInSight = at >= 0 && top(stops[at]) >= 0 && top(stops[at]) < innerHeight;
  const next = isInSight ? stops[at + (forwards ? 1 : -1)]
    : forwards ? stops.find((stop) => top(stop) > 50) : stops.findLast((stop) => top(stop) < innerHeight);
  next?.focus({ preventScroll: true });
  next?.scrollIntoView({ block: "center" });
}

addEventListener("keydown", (event) => {
  if (event.metaKey || event.ctrlKey || event.altKey) return;
  const field = event.target.closest("input, select"), menu = event.target.closest("details.menu, details.filters");
  if (event.key === "Escape" && menu?.open) {
    menu.open = false;
    menu.firstElementChild.focus();
  } else if (event.key === "ArrowDown" && field?.type === "search") {
    event.preventDefault();
    document.querySelector("#found a, #results [data-stop]")?.focus();
  } else if (event.key === "/" && !field) {
    event.preventDefault();
    const search = document.querySelector("[type=search]");
    if (search) search.select(), search.focus();
    else location.assign("/#q");
  } else if (["j", "k"].includes(event.key) && !field) {
    step(event.key === "j");
  }
});

addEventListener("click", async (event) => {
  for (const menu of all("details.menu[open]")) menu.open = menu.contains(event.target);
  const button = event.target.closest("[data-copy]");
  if (!button) return;
  await navigator.clipboard.writeText(button.dataset.copy).then(() => say("Copied."), report);
  setTimeout(() => say(""), 2500);
});

addEventListener("toggle", ({ target }) => {
  if (target.matches("details.menu[open]")) target.querySelector("input:not([type]), button")?.focus();
}, true);

// The server learns the reader's zone from a cookie. If it has just used another, ask again.
function learnsZone() {
  const zone = Intl.DateTimeFormat().resolvedOptions().timeZone, used = document.documentElement.dataset.zone;
  if (!used || document.cookie.split("; ").includes(`namzu-tz=${zone}`)) return false;
  document.cookie = `namzu-tz=${zone}; path=/; max-age=31536000; samesite=lax`;
  return document.cookie.includes(`namzu-tz=${zone}`);
}

if (learnsZone()) {
  location.reload();
} else {
  history.scrollRestoration = "manual";
  arrived();
  includeOutline().catch(report);
  if (!(await restore())) goToStart();
  isSettled = true;
  arrived();
  document.body.dataset.ready = "";
  setTimeout(keepPolling, POLL_EVERY);
}
