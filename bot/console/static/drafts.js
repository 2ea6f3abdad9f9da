// Keeps what is typed in this tab, so that a change of language, an ended sign-in or a reload loses none of it.
// A [data-draft] form's is kept until it is saved or cancelled. Any other form's outlasts only a change of language.

const PREFIX = "draft ";
const NEVER_KEPT = ["csrf", "once", "link"]; // Two that hold for one page, and the sign-in's secret.

const pathOf = (form) => form.getAttribute("action") ?? location.pathname;
const keyOf = (form) => PREFIX + pathOf(form);
const fieldsOf = (form) =>
  [...form.querySelectorAll("input[name], select[name], textarea[name]")].filter(({ name }) => !NEVER_KEPT.includes(name));
const canBeTypedInto = (form) => fieldsOf(form).some((field) => field.type !== "hidden");
const idOf = (field) => (field.type === "checkbox" ? `${field.name}=${field.value}` : field.name);
const propertyOf = (field) => (field.type === "checkbox" ? "checked" : "value");

// With the hidden fields, by which the server tells the edits from what was changed elsewhere meanwhile.
function keep(form) {
  const values = fieldsOf(form).map((field) => [idOf(field), field[propertyOf(field)]]);
  sessionStorage.setItem(keyOf(form), JSON.stringify(Object.fromEntries(values)));
}

function restore(form) {
  const values = JSON.parse(sessionStorage.getItem(keyOf(form)));
  for (const field of values ? fieldsOf(form) : []) {
    const value = values[idOf(field)];
    const isOffered = !field.options || [...field.options].some((option) => option.value === value);
    if (value === undefined || !isOffered || value === field[propertyOf(field)]) continue;
    field[propertyOf(field)] = value;
    field.closest("details")?.setAttribute("open", "");
  }
  return Boolean(values);
}

function forgetWhatIsDone() {
  const done = document.querySelector("[data-done]")?.dataset.done;
  const keys = done === "/sign-out" ? Object.keys(sessionStorage) : [PREFIX + done];
  for (const key of keys) sessionStorage.removeItem(key);
}

forgetWhatIsDone();
const forms = [...document.forms].filter(canBeTypedInto);
for (const form of forms) {
  if (form.dataset.draft === "sent") {
    sessionStorage.removeItem(PREFIX + location.pathname);
    history.replaceState(null, "", pathOf(form));
    keep(form);
  } else if (form.dataset.draft) {
    document.getElementById("draft-is-back").hidden = !restore(form);
  } else {
    restore(form);
    sessionStorage.removeItem(keyOf(form));
  }
  if (form.dataset.draft) form.addEventListener("input", () => keep(form));
}

document.addEventListener("click", ({ target }) => {
  if (target.closest("a[lang]")) forms.filter((form) => !form.dataset.draft).forEach(keep);
  if (target.closest("[data-discards]")) sessionStorage.removeItem(keyOf(target.closest("form")));
});
