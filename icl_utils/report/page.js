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
}

document.addEventListener("DOMContentLoaded", () => {
  const src = document.querySelector("[data-texts]")?.dataset.source;
  if (src && ["", "localhost", "127.0.0.1"].includes(location.hostname)) {
    document.head.append(Object.assign(document.createElement("script"), { src }));
  }
});
