// What every page of the report needs beyond the theme.

document.addEventListener("click", (event) => {
  const button = event.target.closest("button.icl-download");
  if (button) {
    const figure = JSON.parse(button.parentNode.querySelector("script").textContent);
    const { name: filename, format } = button.dataset;
    const { width, height } = figure.layout;
    Plotly.downloadImage(figure, { filename, format, width, height, scale: format === "png" ? 3 : 1 });
  }
  // On a phone, the theme leaves its drawer of contents over the section that was chosen.
  event.target.closest("a[href]")?.closest("dialog[open]")?.close();
});

// Search fetches each page for its excerpt, which a browser refuses to do from disk.
if (location.protocol === "file:") {
  const fetchPage = window.fetch;
  window.fetch = async (address, ...options) => {
    const root = new URL(document.documentElement.dataset.content_root, location).pathname;
    const page = decodeURIComponent(new URL(address, location).pathname.slice(root.length));
    return page in iclExcerpts ? new Response(iclExcerpts[page]) : fetchPage(address, ...options);
  };
}

// A user's own texts lie beside the published folder, where only their own machine has them.
function iclShowTexts(version, outputs) {
  document.querySelectorAll(`[data-texts="${version}"]`).forEach((slot, at) => {
    slot.replaceWith(document.createRange().createContextualFragment(outputs[at]));
  });
  iclStart();
}

document.addEventListener("DOMContentLoaded", () => {
  const src = document.querySelector("[data-texts]")?.dataset.source;
  if (src && ["", "localhost", "127.0.0.1"].includes(location.hostname)) {
    document.head.append(Object.assign(document.createElement("script"), { src }));
  }
});

// A chapter may have dozens of panels, so each is drawn only when the reader comes near it.
const iclPanels = () => [...document.querySelectorAll(".icl-panel:has(> [type='application/json'])")];
const iclFigure = (panel) => (panel.figure ??= JSON.parse(panel.querySelector("script").textContent));

function iclDraw(panel) {
  const box = panel.firstElementChild;
  if (box.layout || !box.offsetWidth) return;
  Plotly.newPlot(box, iclFigure(panel));
  new ResizeObserver(() => box.offsetWidth && Plotly.Plots.resize(box)).observe(panel);
}

const iclNear = new IntersectionObserver(
  (seen) => seen.forEach(({ isIntersecting, target }) => isIntersecting && iclDraw(target)),
  { rootMargin: "300px" },
);
addEventListener("beforeprint", () => iclPanels().forEach(iclDraw));

// Show one model's or one dataset's panels, and mark that model's rows and verdicts.
function iclChoose() {
  const chosen = [...document.querySelectorAll(".icl-choice select")].filter((s) => s.value);
  for (const panel of iclPanels()) {
    const own = iclFigure(panel).layout.meta ?? {};
    const other = ({ dataset: { of }, value }) => of in own && own[of] !== value && !own[of].startsWith("the mean of ");
    (panel.closest(".output") ?? panel).hidden = chosen.some(other);
  }
  const model = chosen.find((select) => select.dataset.of === "model")?.value;
  for (const row of document.querySelectorAll(".icl-scroll tbody tr, .icl-claim li")) {
    const names = [...row.querySelectorAll("td, strong")].map((cell) => cell.textContent.split(" · ")[0]);
    row.classList.toggle("icl-chosen", names.includes(model));
  }
}

function iclStart() {
  document.querySelector(".icl-choice")?.remove();
  const bar = Object.assign(document.createElement("div"), { className: "icl icl-choice" });
  for (const of of ["model", "dataset"]) {
    const names = new Set(iclPanels().map((panel) => iclFigure(panel).layout.meta?.[of] ?? "the mean of "));
    const options = [...names].filter((name) => !name.startsWith("the mean of ")).map((name) => new Option(name));
    if (options.length < 2) continue;
    const select = Object.assign(document.createElement("select"), { onchange: iclChoose, ariaLabel: of });
    select.append(new Option(`Every ${of}`, ""), ...options);
    select.dataset.of = of;
    select.selectedIndex = 1 + options.findIndex((o) => o.value === new URLSearchParams(location.search).get(of));
    bar.append(select);
  }
  if (bar.children.length) document.querySelector("article h1").after(bar);
  iclChoose();
  if (bar.querySelector("select")?.value) document.getElementById(location.hash.slice(1))?.scrollIntoView({ behavior: "instant" });
  iclPanels().forEach((panel) => iclNear.observe(panel));
}
document.addEventListener("DOMContentLoaded", iclStart);
