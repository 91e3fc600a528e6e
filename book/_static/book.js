// A panel is drawn before its neighbours are laid out, so it must follow its box.
document.addEventListener("DOMContentLoaded", () => {
  const observer = new ResizeObserver((boxes) => {
    for (const box of boxes) Plotly.Plots.resize(box.target.querySelector(".plotly-graph-div"));
  });
  document.querySelectorAll(".icl-panel").forEach((panel) => observer.observe(panel));
});
