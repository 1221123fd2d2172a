"use strict";

function draw(element) {
  const style = getComputedStyle(document.documentElement);
  const colour = (name) => style.getPropertyValue(name).trim();
  const figure = JSON.parse(element.dataset.figure);
  const axis = { gridcolor: colour("--line"), zerolinecolor: colour("--line"), fixedrange: true, automargin: true };
  const across = figure.runs
    ? { tickprefix: "run ", dtick: figure.runs <= 6 ? 1 : undefined }
    : { type: "category", nticks: 12 };
  const isFlat = figure.data.every((trace) => trace.y.every((value) => !value));
  const layout = {
    paper_bgcolor: "transparent",
    plot_bgcolor: "transparent",
    colorway: colour("--series").split(" "),
    font: { color: colour("--muted"), family: getComputedStyle(element).fontFamily, size: 12 },
    margin: { l: 8, r: 8, t: 12, b: 8 },
    barmode: "stack",
    hovermode: "x unified",
    hoverlabel: { bgcolor: colour("--card"), bordercolor: colour("--line"), font: { color: colour("--ink") } },
    legend: { orientation: "h", y: -0.18, traceorder: "normal" },
    xaxis: { ...axis, ...across, showgrid: false },
    yaxis: {
      ...axis,
      tickformat: figure.ticks,
      rangemode: figure.from_zero ? "tozero" : "normal",
      range: isFlat ? [-0.0005, 0.01] : undefined,
    },
  };
  Plotly.react(element, figure.data, layout, { displayModeBar: false, responsive: true });
}

async function drawAll() {
  for (const element of document.querySelectorAll(".chart")) {
    draw(element);
    await new Promise((resume) => setTimeout(resume)); // lets the browser show each as it comes
  }
}

drawAll();
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", drawAll);
