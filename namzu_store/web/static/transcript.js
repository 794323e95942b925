
// A transcript: where it opens, the words that are marked in it, and its outline.

function markWords(root, words) {
  const escaped = words.map((word) => word.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"));
  const pattern = new RegExp(`(${escaped.sort((a, b) => b.length - a.length).join("|")})`, "i");
  const walker = document.createTreeWalker(root, NodeFilter.SHOW_TEXT), texts = [];
  while (walker.nextNode()) texts.push(walker.currentNode);
  for (const text of texts) {
    if (!pattern.test(text.data) || text.parentElement.closest("mark, header, .stamp")) continue;
    const pieces = text.data.split(pattern, 2001), done = pieces.join("").length;
    const marked = (piece) => Object.assign(document.createElement("mark"), { textContent: piece });
    text.replaceWith(...pieces.map((piece, n) => (n % 2 ? marked(piece) : piece)), text.data.slice(done));
  }
}

const markedAlready = new WeakSet();

function markTarget() {
  const words = new URLSearchParams(location.search).getAll("mark").filter(Boolean);
  for (const block of all("#flow > article")) {
    if (words.length && !markedAlready.has(block)) markWords(block, words);
    markedAlready.add(block);
  }
}

function goToStart() {
  const flow = $("flow"), start = flow?.dataset.start;
  if (!start) return;
  const block = flow.querySelector(".target") ?? [...flow.children].find((one) => one.dataset.order >= start);
  if (!block) return scrollTo(0, document.scrollingElement.scrollHeight);
  block.scrollIntoView({ block: block.offsetHeight > innerHeight / 2 ? "start" : "center" });
  const mark = all("mark", block).find((one) => one.offsetParent);
  if (mark && mark.getBoundingClientRect().bottom > innerHeight) mark.scrollIntoView({ block: "center" });
  block.tabIndex = -1;
  block.focus({ preventScroll: true });
}

function keepInSight(link) {
  const side = link?.closest("aside");
  if (!side || side.matches(":hover")) return;
  const place = link.getBoundingClientRect(), frame = side.getBoundingClientRect();
  if (place.top < frame.top + 60 || place.bottom > frame.bottom - 40) side.scrollTop += place.top - frame.top - frame.height / 2;
}

function showPlaceInOutline() {
  const turns = all("#flow > .turn");
  const turn = turns.findLast((one) => one.getBoundingClientRect().top < innerHeight / 2) ?? turns[0];
  for (const link of all("a[data-turn]")) link.ariaCurrent = link.dataset.turn === turn?.id ? "true" : null;
  keepInSight(document.querySelector("#found [aria-current]") ?? document.querySelector("a[data-turn][aria-current]"));
}

async function includeOutline() {
  const link = document.querySelector("a[data-includes]");
  if (!link) return;
  const fold = link.closest("details"), wide = matchMedia("(min-width: 56rem)");
  fold.open = wide.matches;
  wide.addEventListener("change", () => (fold.open = wide.matches));
  const { page, failure } = await load(link.href);
  if (failure) throw new Error(failure);
  $("outline").replaceWith($("outline", page));
  arrived();
}

// A turn that began while the reader watched is not in the outline yet.
function growOutline() {
  const list = $("prompts"), last = all("#flow > .turn").at(-1), more = $("prompts-later");
  if (!list || !last || more.firstChild || !last.nextElementSibling || $(last.id.replace("t", "p"))) return;
  const after = Number(list.lastElementChild?.dataset.order ?? 0);
  if (Number(last.dataset.order) <= after + 1 || list.dataset.asked === last.id) return;
  list.dataset.asked = last.id;
  const link = Object.assign(document.createElement("a"), { href: `${location.pathname}/outline?after=${after}` });
  Object.assign(link.dataset, { extends: "prompts", direction: "later" });
  extend(more.appendChild(link));
}

document.addEventListener("arrived", () => {
  markTarget();
  growOutline();
  showPlaceInOutline();
});
addEventListener("scroll", showPlaceInOutline);

// A message that is on the page already is not fetched again.
addEventListener("click", (event) => {
  const link = event.target.closest("a.stamp, a[data-turn]"), block = link && $(link.hash.slice(1));
  if (!block || event.metaKey || event.ctrlKey || event.shiftKey) return;
  event.preventDefault();
  history.pushState(null, "", link.href);
  all(".target").forEach((old) => old.classList.remove("target"));
  block.classList.add("target");
  if (link.dataset.turn) ($(link.dataset.turn) ?? block).scrollIntoView();
  showsAnotherAddress = true;
});
