// Everything here is a convenience: pages and forms work without it.

import "./drafts.js";
import { keepLive } from "./live.js";
import "./menus.js";

function labelCells() {
  for (const table of document.querySelectorAll(".table table")) {
    const headings = [...table.tHead.rows[0].cells].map((cell) => cell.textContent.trim());
    for (const cell of table.querySelectorAll("td:not(:first-child, .has-menu)")) {
      cell.dataset.label = headings[cell.cellIndex] ?? "";
    }
  }
}

function askFirst(event) {
  const form = event.target;
  if (!form.dataset.confirm) return;
  event.preventDefault();
  // A copy, since a refresh may change or remove the row while the question is open.
  const asked = form.cloneNode(true);
  const dialog = document.getElementById("confirm");
  dialog.querySelector("p").textContent = form.dataset.confirm;
  dialog.querySelector("[value=yes]").textContent = form.querySelector("button").textContent;
  dialog.returnValue = "";
  dialog.onclose = () => {
    if (dialog.returnValue !== "yes") return;
    asked.hidden = true;
    document.body.append(asked);
    asked.submit();
  };
  dialog.showModal();
}

document.addEventListener("submit", askFirst);
document.addEventListener("refreshed", labelCells);
labelCells();
keepLive();
