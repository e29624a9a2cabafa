// Without this the page is whole, but does not reload itself.
const folded = () => [...document.querySelectorAll("details[id]")];
const framed = window.top !== window;

// In MLflow's frame, following any link would leave a blank pane.
document.addEventListener("click", (event) => {
  const target = event.target.closest("a")?.getAttribute("href");
  if (!target || !(framed || target.startsWith("#"))) return;
  event.preventDefault();
  const place = document.getElementById(target.startsWith("#") ? target.slice(1) : "framed");
  if (place instanceof HTMLDetailsElement) place.open = true;
  place?.scrollIntoView();
});
document.getElementById("framed").hidden = !framed;

const kept = framed ? null : history.state;
if (kept) {
  history.scrollRestoration = "manual";
  for (const each of folded()) each.open = kept.open.includes(each.id);
  addEventListener("load", () => {
    const anchor = document.getElementById(kept.anchor);
    scrollBy(0, anchor ? anchor.getBoundingClientRect().top - kept.top : 0);
  });
}

// Rows are added above the reader as the sweep goes on, so the place is kept by what is in view.
function reload() {
  if (!getSelection().isCollapsed) return;
  const marks = [...document.querySelectorAll("h1[id], h2[id], details[id]")];
  const anchor = marks.findLast((each) => each.getBoundingClientRect().top <= 1) ?? marks[0];
  const open = folded().filter((each) => each.open).map((each) => each.id);
  history.replaceState({ open, anchor: anchor.id, top: anchor.getBoundingClientRect().top }, "");
  location.reload();
}

const { stale } = document.body.dataset;
if (stale && !framed) {
  document.getElementById("stale").hidden = Date.now() / 1000 < stale;
  setInterval(reload, 4000);
}
