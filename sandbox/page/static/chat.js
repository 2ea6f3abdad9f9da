// The open chat: its heading, its messages and topics, and the message box.

import { act } from "./api.js";
import { chatAvatar } from "./avatar.js";
import { composerView } from "./composer.js";
import { classes, h } from "./dom.js";
import { draft, replyTo } from "./draft.js";
import { icon, iconButton } from "./icons.js";
import { botBadge, messageView } from "./message.js";
import { toast } from "./overlays.js";
import { change, me, messagesIn, state } from "./state.js";
import { t } from "./words.js";

export function chatView(chat) {
  const messages = messagesIn(chat);
  const timeline = {
    key: `${me().id} ${chat.id}`,
    id: "timeline",
    role: "log",
    "aria-label": nameOf(chat),
    tabindex: 0,
  };
  return h(
    "main",
    { class: classes("chat", chat.topics && "of-topics") },
    heading(chat),
    !chat.private && state.scene.hasMonitor && monitorBar(),
    offlineBanner(),
    h("div", timeline, h("div", { class: "entries" }, messages.length ? entries(messages) : welcome(chat))),
    composerView(chat),
  );
}

export function nameOf(chat) {
  return chat.private ? state.scene.bot.name : chat.name;
}

export function badgeOf(chat) {
  return chat.private ? botBadge() : chat.topics && h("span", { class: "badge blue" }, t("topics"));
}

export function offlineBanner() {
  return !state.connected && h("p", { class: "banner", role: "alert" }, t("offline"));
}

export function backButton() {
  return iconButton("back", t("back"), () => change({ listShown: true }), { class: "icon-button back" });
}

export function whoAnswers(ownerIsHere) {
  const { answering, expert } = state.scene;
  const { by, names } = expert && ownerIsHere ? { by: "expert", names: [expert] } : answering;
  return h("div", { class: `answering by-${by}`, role: "status" }, t(by, { names: names.join(", ") }));
}

function heading(chat) {
  const owner = state.scene.people.find((person) => person.role === "owner");
  const postAlert = async () => change({ reveal: (await act("alert"))?.sent[0] });
  return h(
    "header",
    { class: "chat-heading" },
    backButton(),
    chatAvatar(chat),
    h(
      "div",
      { class: "titles" },
      h("div", { class: "row" }, h("h2", null, nameOf(chat)), badgeOf(chat)),
      whoAnswers(chat.members.some((member) => member.id === owner.id)),
    ),
    !chat.private &&
      h(
        "button",
        { class: "button alert", title: t("alert"), onclick: postAlert },
        icon("bell"),
        h("span", null, t("alert")),
      ),
  );
}

function monitorBar() {
  const post = async (step) => {
    if (await act("monitor", { step })) toast("success", t("monitorPosted"));
  };
  return h(
    "div",
    { class: "monitor-bar", role: "group", "aria-label": t("monitor") },
    h("span", null, t("monitor")),
    ["fire", "repeat", "anotherHost", "recover"].map((step) =>
      h("button", { class: "button small", onclick: () => post(step) }, t(step)),
    ),
  );
}

function welcome(chat) {
  return h(
    "div",
    { class: "welcome" },
    chatAvatar(chat),
    h("p", null, t(chat.private ? `${me().role}Hint` : "groupHint")),
  );
}

// A topic stands where its first message does, with its replies beneath it.
function entries(messages) {
  const grouped = Map.groupBy(messages, (message) => message.thread ?? message.id);
  return [...grouped.values()].map(([first, ...replies]) => {
    if (!first.thread) return h("div", { key: first.id }, messageView(first));
    const chosen = draft().reply?.id === first.id;
    return h(
      "div",
      { key: first.id, class: classes("topic", chosen && "chosen"), role: "group", "aria-label": t("topic") },
      messageView(first),
      replies.length > 0 && h("div", { class: "replies" }, replies.map(messageView)),
      h(
        "button",
        { class: "topic-reply", onclick: () => replyTo(first, { inThread: true }) },
        icon("topic"),
        t("replyInTopic"),
      ),
    );
  });
}
