// Shows the fields that apply to the chosen action or have a mistake, and the next runs as the rule is typed.

import "./drafts.js"; // It must have filled the form in first.

const fields = document.getElementById("schedule").elements;
const TIMING = ["rule", "zone", "anchor_at"];
const shown = document.getElementById("preview");
let timer;

function showWhatApplies() {
  for (const part of document.querySelectorAll("[data-for]")) {
    part.hidden = !part.dataset.for.split(" ").includes(fields.action.value) && !part.querySelector("[aria-invalid]");
  }
}

async function preview() {
  const typed = () => String(new URLSearchParams(TIMING.map((name) => [name, fields[name].value])));
  const asked = typed();
  const response = fields.rule.value.trim() && (await fetch(`/schedules/preview?${asked}&id=${shown.dataset.id}`).catch(() => null));
  const page = new DOMParser().parseFromString(response?.ok ? await response.text() : "", "text/html");
  if (asked === typed()) shown.replaceChildren(...page.body.childNodes);
}

for (const name of TIMING) {
  fields[name].addEventListener("input", () => {
    clearTimeout(timer);
    timer = setTimeout(preview, 200);
  });
}
fields.action.addEventListener("change", showWhatApplies);
showWhatApplies();
preview();
