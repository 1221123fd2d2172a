"use strict";

// The server draws the charts. This only shows the values of the point that is chosen.
for (const chart of document.querySelectorAll(".chart")) {
  const plot = chart.querySelector(".plot");
  const cursor = chart.querySelector(".cursor");
  const places = Object.entries(JSON.parse(chart.dataset.places));
  const series = [...chart.querySelectorAll("[data-values]")].map((entry) => [entry.querySelector("b"), JSON.parse(entry.dataset.values)]);
  const home = places.findIndex(([point]) => point === chart.dataset.shown);
  const labels = JSON.parse(chart.dataset.labels);
  let current = home;

  function show(index, isPointed = true) {
    current = Math.max(0, Math.min(index, places.length - 1));
    const [point, place] = places[current];
    chart.querySelector(".at").textContent = labels[point];
    series.forEach(([element, values]) => (element.textContent = values[point] ?? "–"));
    cursor.style.left = `${place}%`;
    cursor.hidden = !isPointed;
  }

  function follow(event) {
    const box = plot.getBoundingClientRect();
    const distances = places.map(([, place]) => Math.abs(place - (100 * (event.clientX - box.left)) / box.width));
    show(distances.indexOf(Math.min(...distances)));
  }

  plot.addEventListener("pointermove", follow);
  plot.addEventListener("pointerdown", follow);
  plot.addEventListener("mouseleave", () => show(home, false));
  plot.addEventListener("keydown", (event) => {
    const index = { ArrowLeft: current - 1, ArrowRight: current + 1, Home: 0, End: places.length }[event.key];
    if (index !== undefined) {
      event.preventDefault();
      show(index);
    }
  });
}
