// Inputs, selects, pickers and tick boxes. In a form they wait for its button; outside one they call back.

import { classes, h } from "../dom.js";
import { icon, iconButton } from "../icons.js";
import { isEnter } from "../keys.js";
import { redraw } from "../state.js";
import { t } from "../words.js";
import { agreed, callBack } from "./callback.js";
import { text, widthOf } from "./content.js";

export const FIELDS = {
  input,
  select_static: select,
  multi_select_static: multiSelect,
  multi_select_person: multiSelect,
  checker,
  date_picker: picker("date", "initial_date"),
  picker_time: picker("time", "initial_time"),
  picker_datetime: picker("datetime-local", "initial_datetime"),
};

// A field's value, and the ways to change it. What the reader entered outlives every update of a form.
function bind(element, place, initial) {
  const { memory, form } = place;
  // Outside a form the bot owns the value: when it sends another, that one shows.
  const key = form ? place.key : `${place.key} from ${initial}`;
  const value = memory.get(key) ?? initial;
  const required = Boolean(form && (element.required ?? element.tag === "multi_select_static"));
  const missing = required && value.length === 0;
  form?.fields.push({ key, name: element.name, value, missing, disabled: element.disabled });

  const set = (entered) => {
    memory.set(key, entered);
    redraw();
  };
  const commit = async (answer) => {
    set(answer);
    if (form) return;
    const taken = (await agreed(element)) && (await callBack(element, place, { answer }));
    if (!taken) set(value);
  };
  const invalid = missing && form.showsProblems;
  const props = {
    class: "control",
    disabled: Boolean(element.disabled),
    title: element.disabled ? element.disabled_tips?.words : undefined,
    "aria-label": element.label?.words || place.caption || element.placeholder?.words || element.name,
    "aria-required": String(required),
    "aria-invalid": String(invalid),
  };
  return { value, required, invalid, props, set, commit };
}

function frame(element, field, ...contents) {
  return h(
    "div",
    {
      class: classes("field", element.label_position === "left" && "label-left"),
      style: { width: widthOf(element) },
    },
    element.label && h("div", { class: classes("label", field.required && "required") }, element.label.words),
    h("div", { class: "holder" }, contents),
    field.invalid && h("div", { class: "problem" }, t("required")),
  );
}

function input(element, place) {
  const field = bind(element, place, element.default_value ?? "");
  const multiline = element.input_type === "multiline_text";
  const props = {
    ...field.props,
    value: field.value,
    maxlength: element.max_length ?? 1000,
    placeholder: element.placeholder?.words ?? t("type"),
    autocomplete: "off",
    oninput: (event) => field.set(event.target.value),
    onkeydown: (event) => {
      if (multiline || !isEnter(event)) return;
      event.preventDefault();
      field.commit(event.target.value);
    },
  };
  const least = element.rows ?? 5;
  const rows = element.auto_resize
    ? Math.min(Math.max(least, field.value.split("\n").length), element.max_rows ?? 99)
    : least;
  return frame(
    element,
    field,
    multiline
      ? h("textarea", { ...props, rows })
      : h("input", { ...props, type: element.input_type === "password" ? "password" : "text" }),
    !place.form && !element.disabled && iconButton("send", t("submit"), () => field.commit(field.value)),
  );
}

function select(element, place) {
  const { options = [], initial_option: named, initial_index: index } = element;
  const initial = named === undefined ? options[index - 1] : options.find((option) => option.value === named);
  const field = bind(element, place, initial?.value ?? "");
  const props = {
    ...field.props,
    class: classes("control", !field.value && "blank", element.type === "text" && "bare"),
    value: field.value,
    onchange: (event) => field.commit(event.target.value),
  };
  const blank = h("option", { value: "", hidden: !place.form }, element.placeholder?.words ?? t("choose"));
  const choices = options.map((option) => h("option", { value: option.value }, option.text?.words));
  return frame(element, field, h("select", props, blank, choices), icon("down"));
}

function multiSelect(element, place) {
  const { options = [] } = element;
  const field = bind(element, place, element.selected_values ?? []);
  const isChosen = (option) => field.value.includes(option.value);
  const toggle = (toggled) =>
    field.commit(
      options.filter((option) => isChosen(option) !== (option === toggled)).map((option) => option.value),
    );
  const openKey = `open ${place.key}`;
  const open = place.memory.get(openKey) ?? false;
  const show = (shown) => {
    place.memory.set(openKey, shown);
    redraw();
  };
  const chosen = options.filter(isChosen).map((option) => h("span", { class: "choice" }, option.text?.words));
  const opener = {
    ...field.props,
    type: "button",
    "aria-expanded": String(open),
    onclick: () => show(!open),
  };
  const choices = options.map((option) =>
    h(
      "label",
      null,
      h("input", { type: "checkbox", checked: isChosen(option), onchange: () => toggle(option) }),
      option.text?.words,
    ),
  );
  return frame(
    element,
    field,
    h(
      "button",
      opener,
      chosen.length ? chosen : h("span", { class: "quiet" }, element.placeholder?.words ?? t("choose")),
    ),
    icon("down"),
    open && h("div", { class: "choices", role: "group", "aria-label": field.props["aria-label"] }, choices),
  );
}

function picker(type, initialName) {
  return (element, place) => {
    const field = bind(element, place, element[initialName] ?? "");
    const entered = (event) => event.target.value.replace("T", " ");
    const props = {
      ...field.props,
      class: classes("control", !field.value && "blank"),
      type,
      // Without a limit the browser takes years of six digits.
      max: { date: "9999-12-31", "datetime-local": "9999-12-31T23:59" }[type],
      value: field.value.replace(" ", "T"),
      // A year that is being typed passes through 0002, 0020 and 0202, which are no answers yet.
      oninput: (event) => (/^0\d{3}/.test(entered(event)) ? field.set : field.commit)(entered(event)),
    };
    const hint =
      !field.value && h("span", { class: "hint", "aria-hidden": "true" }, element.placeholder?.words);
    return frame(element, field, h("input", props), hint);
  };
}

function checker(element, place) {
  const field = bind(element, place, Boolean(element.checked));
  const { show_strikethrough: struck, opacity } = (field.value && element.checked_style) || {};
  const box = {
    type: "checkbox",
    checked: field.value,
    disabled: field.props.disabled,
    onchange: () => field.commit(!field.value),
  };
  return h(
    "label",
    { class: "checker", style: { opacity, textDecoration: struck ? "line-through" : undefined } },
    h("input", { ...box, "aria-label": element.text ? undefined : field.props["aria-label"] }),
    element.text && text(element.text, place),
  );
}
