"use strict";
// A link to #main would replace what a page keeps after the #.
document.querySelector(".skip").addEventListener("click", (event) => {
  event.preventDefault();
  document.getElementById("main").focus();
});

for (const command of document.querySelectorAll("pre.command")) {
  const [holder, button] = [document.createElement("div"), document.createElement("button")];
  [holder.className, button.className, button.textContent, button.ariaLive] = ["copyable", "button", "Copy", "polite"];
  command.replaceWith(holder);
  holder.append(command, button);
  button.addEventListener("click", async () => {
    getSelection().selectAllChildren(command);
    // Without HTTPS, and away from localhost, a page has no clipboard.
    const isCopied = await (navigator.clipboard?.writeText(command.textContent).then(() => true, () => false) ?? document.execCommand("copy"));
    button.textContent = isCopied ? "Copied" : "Selected";
    setTimeout(() => (button.textContent = "Copy"), 2000);
  });
}

// On a phone, each row of these tables becomes a block, in which a cell needs its column's name.
for (const table of document.querySelectorAll("table.stacked")) {
  const names = [...table.rows[0].cells].map((cell) => cell.dataset.name ?? cell.textContent.trim());
  for (const row of [...table.rows].slice(1)) {
    [...row.cells].forEach((cell, at) => {
      cell.dataset.label = names[at];
      cell.classList.toggle("blank", !cell.textContent.trim());
    });
  }
}
