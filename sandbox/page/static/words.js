// The page's own wording, as [English, Chinese].

import { state } from "./state.js";

const WORDS = {
  title: ["larkwatch demo", "larkwatch 演示"],
  tagline: ["A local stand-in for Feishu", "本机模拟的飞书"],
  language: ["Language", "语言"],
  speakAs: ["Speak as", "当前身份"],
  owner: ["Owner", "所有者"],
  colleague: ["Colleague", "同事"],
  stranger: ["Stranger", "陌生人"],
  chats: ["Chats", "消息"],
  back: ["Back to chats", "返回消息列表"],
  unread: ["{count} unread", "{count} 条未读"],
  bot: ["Bot", "机器人"],
  topics: ["Topics", "话题群"],
  everyone: ["All", "所有人"],
  noMessages: ["No messages yet", "暂无消息"],
  script: ["A scripted agent is answering", "脚本 Agent 正在应答"],
  agents: ["{names} is answering", "{names} 正在应答"],
  expert: ["Your expert {names} answers the owner, for real", "你的专家 {names} 正在真实应答所有者"],
  nobody: ["Waiting for an agent to attach", "正在等待 Agent 接入"],
  console: ["Open the console", "打开控制台"],
  attach: ["Attach your own agent", "接入你自己的 Agent"],
  attachHow: [
    "Give your MCP client this command. Add --print-config claude (or codex, opencode) to get its whole configuration.",
    "把这条命令配给你的 MCP 客户端。加上 --print-config claude（或 codex、opencode）可得到完整配置。",
  ],
  copy: ["Copy", "复制"],
  copied: ["Copied", "已复制"],
  offline: [
    "The demo cannot be reached. If you have started it again, open its new address.",
    "连不上演示服务。如果已重新启动，请打开新的地址。",
  ],
  refused: ["That did not work", "操作没有成功"],
  tooLarge: ["{name} is over {limit} MB", "{name} 超过了 {limit} MB"],
  ownerHint: [
    "You own this bot. Write to it, or pick a message below.",
    "你是这个机器人的所有者。给它发条消息，或从下面选一条。",
  ],
  colleagueHint: [
    "The owner has let you in, so the bot will answer you.",
    "所有者已为你开通，机器人会回复你。",
  ],
  strangerHint: ["The bot does not know you. See what it says.", "机器人还不认识你，看看它会怎么说。"],
  groupHint: [
    "Each message here opens a topic. Mention the bot to get an answer, or post a sample alert.",
    "这里的每条消息都会开启一个话题。@机器人 让它回复，或者发一条示例告警。",
  ],
  alert: ["Post a sample alert", "发一条示例告警"],
  monitor: ["Post as Alertmanager", "模拟 Alertmanager 推送"],
  monitorPosted: ["Posted. Edits to a card are pooled, so one may take a while.", "已推送。卡片的更新会合并，可能稍后才显示。"],
  fire: ["Firing", "触发"],
  repeat: ["Repeat", "重复"],
  anotherHost: ["Another host", "另一台主机"],
  recover: ["Recovery", "恢复"],
  starters: ["Messages to try", "试试这些消息"],
  message: ["Message", "消息内容"],
  messageTo: ["Message {name}", "发送给 {name}"],
  newTopic: ["Start a topic", "发起新话题"],
  postTitle: ["Title", "标题"],
  addTitle: ["Write a post with a title", "写带标题的富文本"],
  mention: ["Mention someone", "提及成员"],
  addFile: ["Add an image or a file", "添加图片或文件"],
  remove: ["Remove {name}", "移除 {name}"],
  send: ["Send", "发送"],
  keys: ["Enter to send, Shift+Enter for a new line", "Enter 发送，Shift+Enter 换行"],
  reply: ["Reply", "回复"],
  replyInTopic: ["Reply in topic", "回复话题"],
  replyTo: ["Reply to {name}: {text}", "回复 {name}：{text}"],
  inTopicOf: ["In the topic of {name}: {text}", "回复 {name} 的话题：{text}"],
  cancelReply: ["Cancel the reply", "取消回复"],
  topic: ["Topic", "话题"],
  said: ["{name}: {text}", "{name}：{text}"],
  recall: ["Recall", "撤回"],
  recalled: ["This message was recalled", "此消息已撤回"],
  edited: ["(edited)", "（已编辑）"],
  image: ["[Image]", "[图片]"],
  card: ["[Card]", "[卡片]"],
  generating: ["[Generating…]", "[生成中…]"],
  close: ["Close", "关闭"],
  confirm: ["Confirm", "确定"],
  cancel: ["Cancel", "取消"],
  submit: ["Submit", "提交"],
  choose: ["Choose", "请选择"],
  type: ["Type here", "请输入"],
  required: ["This is required", "此项为必填项"],
  fillRequired: ["Some required fields are empty", "有必填项未填写"],
  clickFailed: ["Something went wrong. Try again later. Code: {code}", "出错了，请稍后重试。错误码：{code}"],
  previousPage: ["Previous page", "上一页"],
  nextPage: ["Next page", "下一页"],
  openLink: ["Open the card's link", "打开卡片链接"],
  places: ["Chats and documents", "消息和云文档"],
  documents: ["Docs", "云文档"],
  untitled: ["Untitled", "未命名文档"],
  lastEdited: ["Last edited by {name}, {time}", "{name} 最近修改于 {time}"],
  documentHint: [
    "Select some words, choose Comment, and mention @{name} to ask about them.",
    "选中一段文字，点“评论”，再 @{name} 向它提问。",
  ],
  comment: ["Comment", "评论"],
  comments: ["Comments", "评论"],
  openComments: ["Open comments: {count}", "{count} 条未解决的评论"],
  noComments: ["No open comments", "暂无未解决的评论"],
  commentOn: ["Comment on “{text}”", "对“{text}”的评论"],
  addComment: ["Add a comment", "输入评论"],
  wholeComment: ["Comment on the document", "全文评论"],
  wholeComments: ["Comments on the whole document", "全文评论"],
  commentOnWhole: ["Comment on the whole document", "输入全文评论"],
  resolve: ["Resolve", "解决"],
  reopen: ["Reopen", "重新打开"],
  resolved: ["Resolved ({count})", "已解决（{count}）"],
  resolvedBy: ["Resolved by {name}", "{name} 已解决"],
  deleteComment: ["Delete the comment", "删除评论"],
  cannotUndo: ["This cannot be undone.", "删除后无法恢复。"],
  unsupported: ["[The sandbox cannot show {what}]", "[沙盒无法显示 {what}]"],
};

export function t(key, slots = {}) {
  return WORDS[key][state.language === "zh" ? 1 : 0].replace(/\{(\w+)\}/g, (_, name) => slots[name]);
}

export function locale() {
  return state.language === "zh" ? "zh-CN" : "en-GB";
}

export function timeOf(milliseconds) {
  const moment = new Date(milliseconds);
  const time = moment.toTimeString().slice(0, 5);
  if (moment.toDateString() === new Date().toDateString()) return time;
  return `${moment.toLocaleDateString(locale(), { month: "short", day: "numeric" })} ${time}`;
}
