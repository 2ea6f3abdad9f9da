"""What each stored reason means. A test keeps this in step with `storage/reasons.py`."""

from cards.automation.schedule import GATE_RESULTS
from core.language import LocalizedText
from storage.reasons import Reason, Release, Settlement

DECISIONS: dict[str, LocalizedText] = {
    Reason.QUEUED: LocalizedText(en="Accepted, and queued for an agent.", zh="已接受，排队等待 Agent。"),
    Reason.COMMAND: LocalizedText(en="Carried out as the command {detail}.", zh="作为命令 {detail} 执行。"),
    Reason.UNKNOWN_TYPE: LocalizedText(
        en="Ignored: the bot does nothing with this type of event.", zh="已忽略：机器人不处理这类事件。"
    ),
    Reason.HANDLER_FAILED: LocalizedText(
        en="Set aside, because handling it failed: {detail}", zh="处理时出错，已搁置：{detail}"
    ),
    Reason.STOPPED_WHILE_WAITING: LocalizedText(
        en="Not started: its conversation was stopped while it waited.",
        zh="没有开始：它还在等待时，会话被停止了。",
    ),
    Reason.WAKE_REFUSED: LocalizedText(
        en="Refused, and nobody was woken: {detail}", zh="已拒绝，没有唤醒会话：{detail}"
    ),
    # Automation jobs.
    Reason.JOB_STARTED: LocalizedText(
        en="Queued for the script of job {detail}.", zh="已排队等待自动化任务 {detail} 的脚本。"
    ),
    Reason.JOB_APPROVED: LocalizedText(
        en="The owner approved the script of job {detail}.", zh="所有者批准了自动化任务 {detail} 的脚本。"
    ),
    Reason.JOB_REJECTED: LocalizedText(
        en="The owner rejected the script of job {detail}.", zh="所有者拒绝了自动化任务 {detail} 的脚本。"
    ),
    Reason.JOB_CARD_OUTDATED: LocalizedText(
        en="Ignored: the job has been changed or cancelled since that card.",
        zh="已忽略：这张卡片发出后，自动化任务已被修改或取消。",
    ),
    # Comments.
    Reason.COMMENTS_OFF: LocalizedText(
        en="Ignored: document comments are off. Turn them on in /menu, under Assistant settings.",
        zh="已忽略：文档评论没有开启。可在 /menu 的「助手设置」里开启。",
    ),
    Reason.OWN_COMMENT: LocalizedText(
        en="Ignored: it is the bot's own comment.", zh="已忽略：这是机器人自己的评论。"
    ),
    Reason.COMMENT_FOR_ANOTHER: LocalizedText(
        en="Ignored: it notifies someone else of a comment.", zh="已忽略：这条评论通知是发给其他人的。"
    ),
    Reason.COMMENT_UNNAMED: LocalizedText(
        en="Ignored: the event names no document or no comment.", zh="已忽略：事件里没有文档或评论的标识。"
    ),
    Reason.COMMENT_WITHOUT_MENTION: LocalizedText(
        en="Ignored: the comment does not mention the bot. Typing its name is not enough.",
        zh="已忽略：评论没有 @机器人，只输入名字不算。",
    ),
    Reason.COMMENT_AUTHOR: LocalizedText(
        en="Refused: only the owner, and those in comment_authors, start work from a comment.",
        zh="已拒绝：只有所有者和 comment_authors 里的人可以通过评论发起任务。",
    ),
    Reason.COMMENT_WITHOUT_REQUEST: LocalizedText(
        en="Not started: the comment holds no words beside the mention.",
        zh="没有开始：评论里除了 @ 之外没有文字。",
    ),
    Reason.COMMENT_UNREADABLE: LocalizedText(
        en="Not started: the comment could not be read. {detail}", zh="没有开始：读不到这条评论。{detail}"
    ),
    Reason.DOCUMENT_UNREADABLE: LocalizedText(
        en="Not started: the document could not be read. {detail}", zh="没有开始：读不到这篇文档。{detail}"
    ),
    Reason.CHECKING_SCOPES: LocalizedText(
        en="The app's scopes were to be checked, before turning comments on.",
        zh="开启文档评论之前，先检查应用权限。",
    ),
    Reason.COMMENTS_NOT_READY: LocalizedText(
        en="Document comments stay off. {detail}", zh="文档评论没有开启。{detail}"
    ),
    Reason.HOOK_CALL_REFUSED: LocalizedText(
        en="The call was refused, and its body was not kept: {detail}",
        zh="调用被拒绝，内容没有保存：{detail}",
    ),
    Reason.HOOK_REFUSED: LocalizedText(
        en="Refused, and no job was started: {detail}", zh="已拒绝，没有启动任务：{detail}"
    ),
    Reason.HOOK_PING: LocalizedText(
        en="Accepted, and nobody was woken: a ping only tests the hook.",
        zh="已接收，没有唤醒任何会话：ping 只用于测试 Hook。",
    ),
    Reason.HOOK_EVENT_UNWANTED: LocalizedText(
        en="Accepted, and nobody was woken: the hook did not ask for this event ({detail}).",
        zh="已接收，没有唤醒任何会话：Hook 没有订阅这个事件（{detail}）。",
    ),
    # Messages.
    Reason.OWN_MESSAGE: LocalizedText(
        en="Ignored: it is the bot's own message.", zh="已忽略：这是机器人自己发的消息。"
    ),
    Reason.NOT_A_PERSON: LocalizedText(
        en="Ignored: it came from an app, and answering bots could start a loop.",
        zh="已忽略：消息来自应用，回复机器人可能造成循环。",
    ),
    Reason.RECALLED: LocalizedText(en="Ignored: it had been recalled.", zh="已忽略：消息已被撤回。"),
    Reason.NOT_MENTIONED: LocalizedText(
        en="Ignored: in a group the bot must be mentioned, except by whoever started its conversation in a topic."
        " @all does not count.",
        zh="已忽略：在群里需要 @机器人（@所有人 不算），只有话题里那段会话的发起人追问时不用。",
    ),
    Reason.NOT_THE_STARTER: LocalizedText(
        en="Ignored: it did not mention the bot, and in this topic only whoever started the conversation need not.",
        zh="已忽略：消息没有 @机器人。在这个话题里，只有会话的发起人可以不 @。",
    ),
    Reason.FOR_SOMEONE_ELSE: LocalizedText(
        en="Ignored: it mentions or replies to someone else, and not the bot. Mention the bot too if it is meant.",
        zh="已忽略：消息 @ 或回复的是别人，而不是机器人。如果也想让机器人处理，请同时 @ 它。",
    ),
    Reason.STARTER_MAY_NOT_ASK: LocalizedText(
        en="Ignored: it did not mention the bot, and its sender may no longer give it work here.",
        zh="已忽略：消息没有 @机器人，而且发送者已不能在这里给它派活。",
    ),
    Reason.NO_OWNER: LocalizedText(
        en="Refused: the bot has no owner yet. `larkwatch status` shows the code that makes one.",
        zh="已拒绝：机器人还没有所有者。`larkwatch status` 会显示用于认领的验证码。",
    ),
    Reason.STRANGER: LocalizedText(
        en="Refused: the owner has not let its sender in.", zh="已拒绝：所有者还没有为发送者开通。"
    ),
    Reason.BLOCKED: LocalizedText(
        en="Refused: the owner has revoked or denied this person. Unblock, under People in /menu, undoes that.",
        zh="已拒绝：所有者已撤销或拒绝了此人的授权。可在 /menu 的「授权名单」里解除。",
    ),
    Reason.ACCESS_ENDED: LocalizedText(
        en="Refused: this person had access, and the settings no longer give it.",
        zh="已拒绝：此人曾有授权，但现在的设置已不再允许。",
    ),
    Reason.EXPERT_CHANGED: LocalizedText(
        en="Refused: whoever asked may no longer reach that expert.", zh="已拒绝：发起人已不能使用那位专家。"
    ),
    Reason.GROUP_CLOSED: LocalizedText(
        en="Refused: the group is no longer watched, or open to whoever asked.",
        zh="已拒绝：这个群已不再值守，或不再对发起人开放。",
    ),
    Reason.COMMENTS_CLOSED: LocalizedText(
        en="Refused: the comment's author may no longer start work with that expert.",
        zh="已拒绝：评论的作者已不能使用那位专家。",
    ),
    Reason.TOO_MANY_CLICKS: LocalizedText(
        en="Refused: this person had already clicked {detail} times in that minute. Later clicks were not stored.",
        zh="已拒绝：此人在那一分钟内已经点击了 {detail} 次，之后的点击没有保存。",
    ),
    Reason.GROUP_IS_OWNER_ONLY: LocalizedText(
        en="Refused: in this group the bot works only for its owner.",
        zh="已拒绝：在这个群里，机器人只为所有者服务。",
    ),
    Reason.TOO_MANY_MESSAGES: LocalizedText(
        en="Refused: its sender had already sent {detail} messages in that minute.",
        zh="已拒绝：发送者在那一分钟内已经发了 {detail} 条消息。",
    ),
    Reason.ASKER_GONE: LocalizedText(
        en="Ignored: the card expired after the session that sent it had ended.",
        zh="已忽略：卡片过期时，发出它的会话已经结束。",
    ),
    Reason.NOT_IN_CONTROL: LocalizedText(
        en="Refused: that is for the owner, or whoever started the conversation.",
        zh="已拒绝：只有所有者或会话的发起人可以这样做。",
    ),
    Reason.NOT_OWN_MESSAGE: LocalizedText(
        en="Refused: it asked about someone else's message.", zh="已拒绝：查询的是其他人的消息。"
    ),
    Reason.OWNER_CLAIMED: LocalizedText(
        en="It held the one-time code, so its sender became the owner.", zh="验证码正确，发送者成为所有者。"
    ),
    Reason.WITHDRAWN: LocalizedText(
        en="From here on the recalled message is handed to no agent. What was done for it stays done.",
        zh="被撤回的消息此后不会再交给 Agent，已经做过的操作不会撤销。",
    ),
    Reason.NOTHING_TO_WITHDRAW: LocalizedText(
        en="Ignored: the recalled message was not waiting for an agent.",
        zh="已忽略：被撤回的消息不在等待队列中。",
    ),
    # Group watch.
    Reason.WATCH_DISABLED: LocalizedText(
        en="Ignored: this group's watch is switched off.", zh="已忽略：这个群的值守已停用。"
    ),
    Reason.NOT_A_NEW_TOPIC: LocalizedText(
        en="Ignored: the watch takes up only new topics, and a reply must mention the bot.",
        zh="已忽略：值守只处理新话题，话题内的回复需要 @机器人。",
    ),
    Reason.BEFORE_ENROLMENT: LocalizedText(
        en="Ignored: it is older than the watch.", zh="已忽略：消息早于值守开始的时间。"
    ),
    Reason.SENDER_TYPE: LocalizedText(
        en="Ignored: this group's watch does not take topics from this kind of sender.",
        zh="已忽略：这个群的值守不处理这类发送者的话题。",
    ),
    Reason.NO_CONTENT: LocalizedText(
        en="Ignored: it holds nothing for an agent to look into.", zh="已忽略：没有可供 Agent 处理的内容。"
    ),
    Reason.MANAGEMENT_COMMAND: LocalizedText(
        en="Ignored: it is a command, which needs a mention of the bot.",
        zh="已忽略：这是一条命令，需要 @机器人。",
    ),
    Reason.MENTIONS_OTHER_BOT: LocalizedText(
        en="Ignored: it is one app addressing another, and joining in could start a loop.",
        zh="已忽略：这是应用在 @另一个机器人，参与可能造成循环。",
    ),
    Reason.OTHER_EXPERT: LocalizedText(
        en="Refused: this topic's expert is not the one that members may reach.",
        zh="已拒绝：这个话题的专家不是对群成员开放的那一位。",
    ),
    Reason.MISCONFIGURED: LocalizedText(
        en="Refused: the group's settings name an expert or a runtime that is gone.",
        zh="已拒绝：这个群设置的专家或运行时已不存在。",
    ),
    Reason.ALERT_WAITS: LocalizedText(
        en="Accepted, and put in its group's queue.", zh="已接受，进入这个群的队列。"
    ),
    Reason.UNDER_REVIEW: LocalizedText(
        en="Refused: the topic is in review mode, and nothing has been published there.",
        zh="已拒绝：这个话题处于审核模式，还没有发布结论。",
    ),
    Reason.LATE_REQUEST: LocalizedText(
        en="Accepted, but held because it is late.", zh="已接受，但因为太迟而暂缓运行。"
    ),
    Reason.LATE_COMMAND: LocalizedText(
        en="Refused: the command {detail} reached us too late to be run blindly.",
        zh="已拒绝：命令 {detail} 到得太迟，不能直接执行。",
    ),
    Reason.LATE_RUN: LocalizedText(
        en="A late request was queued for its agent.", zh="迟到的请求已排队等待 Agent。"
    ),
    Reason.LATE_SKIPPED: LocalizedText(en="A late request was skipped.", zh="迟到的请求已跳过。"),
    Reason.LATE_CARD_OUTDATED: LocalizedText(
        en="Ignored: more late messages had been added to the card.", zh="已忽略：卡片上又增加了迟到的消息。"
    ),
    Reason.LATE_ACCESS_GONE: LocalizedText(
        en="Refused: the sender of the late request may no longer reach that expert.",
        zh="已拒绝：迟到请求的发送者已不能再使用那个专家。",
    ),
    Reason.NOT_THE_SENDER: LocalizedText(
        en="Refused: only its sender or the owner decides on a late request.",
        zh="已拒绝：迟到的请求只能由发送者或所有者决定。",
    ),
    Reason.ALERT_LATE: LocalizedText(
        en="Put in the group's digest, because it was found over an hour late.",
        zh="发现时已超过一小时，已放入群的告警汇总。",
    ),
    Reason.ALERT_IN_PAUSE: LocalizedText(
        en="Kept for the group's digest, because the watch was paused.",
        zh="值守处于暂停状态，留待群的告警汇总。",
    ),
    Reason.ALERT_REPEATS: LocalizedText(
        en="Counted as a repeat of {detail}.", zh="计为 {detail} 的重复告警。"
    ),
    Reason.ALERT_RECOVERED: LocalizedText(
        en="Linked to {detail}, as its recovery.", zh="已关联到 {detail}，表示它已恢复。"
    ),
    Reason.ALERT_RECOVERED_AGAIN: LocalizedText(
        en="Another copy of the recovery of {detail}.", zh="{detail} 的恢复通知已收到过，这是重复的一条。"
    ),
    Reason.ALERT_PICKED: LocalizedText(
        en="{detail} was picked from the digest.", zh="已从汇总中选择排查 {detail}。"
    ),
    Reason.MONITOR_RELAYED: LocalizedText(
        en="A message from the monitor {detail}, to post in its group. The watch then takes it up like any app's.",
        zh="来自监控 {detail} 的消息，会转发到群里，之后像其他应用的消息一样由值守处理。",
    ),
    Reason.MONITOR_TESTED: LocalizedText(
        en="A test of the monitor {detail}. It is confirmed in the group, and starts no work.",
        zh="监控 {detail} 的一次测试，只在群里确认收到，不会排查。",
    ),
    Reason.MONITOR_ADDED: LocalizedText(
        en="It added the monitor {detail}, and put the group on watch.",
        zh="添加了监控 {detail}，并开启了群值守。",
    ),
    Reason.MONITOR_REMOVED: LocalizedText(en="It removed the monitor {detail}.", zh="移除了监控 {detail}。"),
    Reason.INCIDENT_OPENED: LocalizedText(en="It opened incident {detail}.", zh="新建了故障 {detail}。"),
    Reason.INCIDENT_REPEATED: LocalizedText(
        en="A repeat of what was known of incident {detail}, so it started no work.",
        zh="与故障 {detail} 已知的情况相同，计为重复，不会再次排查。",
    ),
    Reason.INCIDENT_MAY_BE_NEW: LocalizedText(
        en="It gives no start time, so it may repeat incident {detail} or be a new outage."
        " It was shown as news, and started no work.",
        zh="上报没有开始时间，可能是故障 {detail} 的重复，也可能是新的故障。已作提醒，不会再次排查。",
    ),
    Reason.INCIDENT_CHANGED: LocalizedText(
        en="It changed the alerts of incident {detail}, which is still firing. No new work was started.",
        zh="更新了故障 {detail} 的告警，故障仍在持续，不会再次排查。",
    ),
    Reason.INCIDENT_WORSENED: LocalizedText(
        en="It added a firing to incident {detail}, or raised its severity."
        " The incident has one investigation for all its alerts.",
        zh="故障 {detail} 有新的告警加入，或级别升高。同一个故障的所有告警只排查一次。",
    ),
    Reason.INCIDENT_REOPENED: LocalizedText(
        en="It reopened incident {detail}, which is investigated only once.",
        zh="重新打开了故障 {detail}，同一个故障只排查一次。",
    ),
    Reason.INCIDENT_RECOVERED: LocalizedText(
        en="It reported that incident {detail} has recovered.", zh="故障 {detail} 已恢复。"
    ),
    Reason.INCIDENT_UNREPORTED: LocalizedText(
        en="It lists nothing as firing, but leaves out alerts of incident {detail} that never recovered."
        " They may be silenced at the monitor, or cut from its list.",
        zh="上报中已没有告警，但故障 {detail} 还有未确认恢复的告警不在其中，可能已在监控侧静默或被截断。",
    ),
    Reason.INCIDENT_ALREADY_OVER: LocalizedText(
        en="It ends a firing that never reached us. Incident {detail} records it, and no work was started.",
        zh="只收到了恢复通知，没有收到对应的告警。已记为故障 {detail}，不会排查。",
    ),
    Reason.REPORT_OUTDATED: LocalizedText(
        en="Ignored: a later report on incident {detail} had already arrived.",
        zh="已忽略：故障 {detail} 更新的上报已经先到了。",
    ),
    Reason.INCIDENT_ACKNOWLEDGED: LocalizedText(
        en="Incident {detail} was acknowledged.", zh="已认领故障 {detail}。"
    ),
    Reason.INCIDENT_SILENCED: LocalizedText(en="Incident {detail} was silenced.", zh="已静默故障 {detail}。"),
    Reason.INCIDENT_UNSILENCED: LocalizedText(
        en="The silence of incident {detail} was ended.", zh="已取消故障 {detail} 的静默。"
    ),
    Reason.INCIDENT_RESOLVED: LocalizedText(
        en="Incident {detail} was resolved by hand.", zh="已手动把故障 {detail} 标为已解决。"
    ),
    Reason.INCIDENT_NOTE_ASKED: LocalizedText(
        en="A form for a note on incident {detail} was sent.", zh="已发出故障 {detail} 的备注表单。"
    ),
    Reason.INCIDENT_NOTED: LocalizedText(
        en="A note was left on incident {detail}.", zh="已为故障 {detail} 添加备注。"
    ),
    Reason.PAGE_TURNED: LocalizedText(en="The card showed another page.", zh="卡片已翻页。"),
    Reason.REVIEW_PUBLISHED: LocalizedText(en="The conclusion was published.", zh="结论已发布。"),
    Reason.REVIEW_DISCARDED: LocalizedText(en="The conclusion was discarded.", zh="结论已丢弃。"),
    Reason.GROUP_GREETED: LocalizedText(
        en="The bot was added to the group, and greeted it. Nobody's access changed.",
        zh="机器人被拉进了群，已发送问候。任何人的权限都没有变化。",
    ),
    Reason.GROUP_NOTED: LocalizedText(en="The change to the group was noted.", zh="已记录群的变化。"),
    Reason.WATCH_ENDED: LocalizedText(
        en="The group's watch ended. {detail}", zh="这个群的值守已结束。{detail}"
    ),
    # Fires.
    Reason.GATE_CHECKING: LocalizedText(
        en="The run was held for a check of the query {detail}. The verdict is a later event of its own.",
        zh="运行前要先检查查询 {detail}，检查结果记录在之后的另一个事件里。",
    ),
    Reason.GATE_EMPTY: GATE_RESULTS["empty"],
    Reason.GATE_UNCHANGED: GATE_RESULTS["unchanged"],
    Reason.GATE_TOO_SOON: GATE_RESULTS["too_soon"],
    Reason.GATE_DAILY_LIMIT: GATE_RESULTS["daily_limit"],
    Reason.GATE_FAILED: GATE_RESULTS["failed"],
    Reason.MESSAGE_POSTED: LocalizedText(
        en="The schedule's text was queued for its targets.", zh="定时任务的文字已按发送目标加入队列。"
    ),
    Reason.RUN_QUEUED: LocalizedText(
        en="Put in line behind the schedule's previous run. Its start is a later event of its own.",
        zh="已排在上一次运行之后，它的开始记录在之后的另一个事件里。",
    ),
    Reason.ALLOWANCE_USED_UP: LocalizedText(
        en="Refused: the daily allowance was used up.", zh="已拒绝：当天的额度已用完。"
    ),
    Reason.ALLOWANCE_RAISED: LocalizedText(
        en="A guest's allowance was raised for the day.", zh="已提高一位访客当天的额度。"
    ),
    Reason.RUN_HELD: LocalizedText(
        en="Held until its creator's daily allowance is raised or resets. Its start is a later event of its own.",
        zh="等待创建者的每日额度提高或重置，它的开始记录在之后的另一个事件里。",
    ),
    Reason.RUN_OVER_ALLOWANCE: LocalizedText(
        en="Skipped: its creator's daily allowance was used up, and an earlier run had yet to end.",
        zh="已跳过：创建者当天的额度已用完，且之前的一次运行还没有结束。",
    ),
    Reason.REMINDER_OVER_ALLOWANCE: LocalizedText(
        en="Its creator's daily allowance was used up, so the reminder was posted without an agent.",
        zh="创建者当天的额度已用完，提醒没有经过 Agent，直接以文字发送。",
    ),
    Reason.RUN_OVERLAPS: LocalizedText(
        en="Skipped: the previous run was still going.", zh="已跳过：上一次运行还没有结束。"
    ),
    Reason.RUN_SKIPPED: LocalizedText(
        en="Skipped: it was over an hour late, or its session was asleep and not to be woken.",
        zh="已跳过：延迟超过一小时，或会话在休眠且不应唤醒。",
    ),
    Reason.RUN_MISSED: LocalizedText(
        en="Missed: it was over an hour late, or its session was asleep and not to be woken.",
        zh="已错过：延迟超过一小时，或会话在休眠且不应唤醒。",
    ),
    Reason.RUN_REFUSED: LocalizedText(en="It could not start: {detail}.", zh="无法开始运行：{detail}。"),
    Reason.SCHEDULE_EDITED: LocalizedText(
        en="The schedule had just been edited, so it was fired again as it now is.",
        zh="定时任务刚被修改，已按修改后的内容重新触发。",
    ),
    Reason.SCHEDULE_ENDED: LocalizedText(
        en="Ignored: the schedule had been paused or deleted.", zh="已忽略：定时任务已暂停或删除。"
    ),
    # The menu.
    Reason.RELOAD_REQUESTED: LocalizedText(
        en="A reload of config.toml was asked for.", zh="已请求重新加载配置文件。"
    ),
    Reason.MENU_SHOWN: LocalizedText(en="A page of the menu was shown.", zh="已显示菜单页面。"),
    Reason.OWNER_ONLY_COMMAND: LocalizedText(
        en="Refused: {detail} is for the owner.", zh="已拒绝：只有所有者可以使用 {detail}。"
    ),
    Reason.CANNOT_WATCH: LocalizedText(
        en="Refused: the group cannot be watched as it is, and the reply says what to change.",
        zh="已拒绝：这个群目前无法开启值守，回复里说明了解决办法。",
    ),
    Reason.EXPERT_NOT_READY: LocalizedText(
        en="Refused: that expert cannot work for others yet, and the owner was told what to change.",
        zh="已拒绝：这位专家暂时还不能为其他人工作，已告诉所有者解决办法。",
    ),
    Reason.EXPERT_WAS_EDITED: LocalizedText(
        en="Refused: the expert's settings had changed since the card was drawn.",
        zh="已拒绝：卡片发出之后，这位专家的设置已被修改。",
    ),
    Reason.EXPERTS_CHECKED: LocalizedText(
        en="The experts on an access request were checked again.", zh="已重新检查使用申请里的各位专家。"
    ),
    Reason.CONFIRMATION_ASKED: LocalizedText(en="The owner was asked to confirm.", zh="已请所有者确认。"),
    Reason.CONFIRMATION_CANCELLED: LocalizedText(
        en="The owner cancelled the change.", zh="所有者取消了这次更改。"
    ),
    Reason.WATCH_ENROLLED: LocalizedText(
        en="The owner turned the group's watch on.", zh="所有者开启了群值守。"
    ),
    Reason.WATCH_REMOVED: LocalizedText(
        en="The owner turned the group's watch off.", zh="所有者关闭了群值守。"
    ),
    Reason.COLLABORATION_OPENED: LocalizedText(
        en="The owner turned collaboration on.", zh="所有者开启了协作模式。"
    ),
    Reason.OPENING_ASKED: LocalizedText(
        en="The owner was asked to open the group to its members.", zh="已向所有者申请对群成员开放。"
    ),
    Reason.OPENING_DECLINED: LocalizedText(
        en="The owner declined to open the group to its members.", zh="所有者拒绝了对群成员开放。"
    ),
    Reason.GROUP_EXPERT_CHANGED: LocalizedText(
        en="The owner changed the group's expert.", zh="所有者更换了群的专家。"
    ),
    Reason.WATCHES_PAUSED: LocalizedText(en="The owner paused every watch.", zh="所有者暂停了所有群的值守。"),
    Reason.WATCHES_RESUMED: LocalizedText(en="The owner resumed the watches.", zh="所有者恢复了值守。"),
    Reason.SETTINGS_SAVED: LocalizedText(en="The settings were saved.", zh="设置已保存。"),
    Reason.STALE_EDITOR: LocalizedText(
        en="Refused: the settings had changed since the form was opened.",
        zh="已拒绝：打开表单之后，设置已被修改。",
    ),
    Reason.ACCESS_REVOKED: LocalizedText(
        en="The owner revoked someone's access.", zh="所有者撤销了一个人的授权。"
    ),
    Reason.ACCESS_RECONSIDERED: LocalizedText(
        en="The owner unblocked someone.", zh="所有者解除了对一个人的限制。"
    ),
    # Clicks.
    Reason.NOT_A_RESPONDER: LocalizedText(
        en="Refused: that card is for someone else.", zh="已拒绝：这张卡片是给其他人的。"
    ),
    Reason.DOUBLE_CLICK: LocalizedText(
        en="Ignored: it was the second half of a double click.", zh="已忽略：这是双击的第二下。"
    ),
    Reason.ALREADY_ANSWERED: LocalizedText(
        en="Ignored: the card had already been answered.", zh="已忽略：卡片已经处理过了。"
    ),
    Reason.CARD_EXPIRED: LocalizedText(en="Ignored: the card had expired.", zh="已忽略：卡片已过期。"),
    Reason.UNKNOWN_CARD: LocalizedText(
        en="Ignored: the card is no longer in use.", zh="已忽略：卡片已失效。"
    ),
    Reason.CHANGE_CONFIRMED: LocalizedText(
        en="The owner confirmed a change: {detail}", zh="所有者确认了一项修改：{detail}"
    ),
    Reason.PROPOSER_GONE: LocalizedText(
        en="No agent was told how the change ended ({detail}): the session that asked for it was over.",
        zh="修改的结果（{detail}）没有通知 Agent：发起它的会话已经结束。",
    ),
    Reason.BAD_ANSWER: LocalizedText(en="Refused: {detail}", zh="已拒绝：{detail}"),
    Reason.ACCESS_ASKED: LocalizedText(en="The owner was asked for access.", zh="已向所有者申请使用。"),
    Reason.ACCESS_ALLOWED: LocalizedText(en="The owner allowed access.", zh="所有者同意了使用申请。"),
    Reason.ACCESS_DENIED: LocalizedText(en="The owner denied access.", zh="所有者拒绝了使用申请。"),
    Reason.CONSENT_GIVEN: LocalizedText(
        en="The owner let the agent use their rights.", zh="所有者允许 Agent 使用其权限。"
    ),
    Reason.CONSENT_REFUSED: LocalizedText(
        en="The owner did not let the agent use their rights.",
        zh="所有者不允许 Agent 使用其权限。",
    ),
    Reason.CONSENT_LAPSED: LocalizedText(
        en="Ignored: the request had expired.", zh="已忽略：这个请求已过期。"
    ),
    Reason.STOP: LocalizedText(en="The agent was told to stop.", zh="已要求 Agent 停止。"),
    Reason.TURN_OVER: LocalizedText(en="Ignored: the turn had already ended.", zh="已忽略：这一轮已经结束。"),
    Reason.RETRY: LocalizedText(en="The turn was queued again.", zh="这一轮已重新排队。"),
    Reason.CONVERSATION_RESUMED: LocalizedText(
        en="An earlier conversation was resumed.", zh="已恢复之前的会话。"
    ),
    Reason.CANNOT_RESUME: LocalizedText(
        en="Refused: that conversation is gone, or cannot be resumed there or by that person.",
        zh="已拒绝：那段会话已不存在，或不能在这里、由这个人恢复。",
    ),
    Reason.FOLDER_CHANGED: LocalizedText(
        en="A new conversation was started in another folder.", zh="已在另一个文件夹里开始新会话。"
    ),
    Reason.FOLDER_REFUSED: LocalizedText(
        en="Refused: no conversation can be started in that folder. The reply has the cause.",
        zh="已拒绝：不能在那个文件夹里开始会话，原因见回复。",
    ),
    Reason.OWNERS_CHAT_ONLY: LocalizedText(
        en="Refused: that works only in the owner's private chat.", zh="已拒绝：只能在所有者的私聊里使用。"
    ),
    Reason.DIFF_SHOWN: LocalizedText(en="The turn's changes were shown.", zh="已显示这一轮的文件改动。"),
    Reason.OWNERS_OWN: LocalizedText(
        en="That is the owner's own session, expert or work, where an admin's rights end.",
        zh="那是所有者自己的会话、专家或工作，管理员无权操作。",
    ),
    Reason.OWNERS_FOLDER: LocalizedText(
        en="Refused: only the owner can see the changes in a named workspace.",
        zh="已拒绝：指定的工作目录里的改动只有所有者可以查看。",
    ),
    Reason.CANNOT_RETRY: LocalizedText(
        en="Ignored: the turn cannot be run again.", zh="已忽略：这一轮无法重试。"
    ),
    Reason.PERMISSION_ALLOWED: LocalizedText(
        en="The agent was given permission.", zh="已批准 Agent 的请求。"
    ),
    Reason.PERMISSION_DENIED: LocalizedText(
        en="The agent was denied permission.", zh="已拒绝 Agent 的请求。"
    ),
    Reason.PERMISSION_DENIED_WITH_REASON: LocalizedText(
        en="The agent was denied permission, and these words are passed on to it as the reason.",
        zh="已拒绝 Agent 的请求，这段话会作为理由转告给它。",
    ),
    Reason.PERMISSION_GRANTED: LocalizedText(
        en="The agent was given permission for the rest of the conversation.",
        zh="已批准 Agent 的请求，本会话内不再询问。",
    ),
    Reason.GRANT_WITHDRAWN: LocalizedText(
        en="What had been allowed for the conversation was withdrawn.", zh="已撤销本会话内的授权。"
    ),
    Reason.QUESTION_ANSWERED: LocalizedText(
        en="Passed on as the answer to the agent's question.", zh="已作为对 Agent 提问的回答转交。"
    ),
    Reason.QUESTION_SKIPPED: LocalizedText(
        en="The agent's question was skipped.", zh="已跳过 Agent 的提问。"
    ),
    Reason.MODEL_CHOSEN: LocalizedText(
        en="The owner chose the conversation's model: {detail}.", zh="所有者选择了会话的模型：{detail}。"
    ),
    Reason.OWNERS_COMMAND: LocalizedText(
        en="Refused: {detail} is for the owner alone.", zh="已拒绝：只有所有者可以使用 {detail}。"
    ),
    Reason.MODE_CHANGED: LocalizedText(en="The conversation's mode was set.", zh="已设置会话的模式。"),
    Reason.MODE_REFUSED: LocalizedText(
        en="Refused: that mode is not available here, or not to this person.",
        zh="已拒绝：这里没有这种模式，或此人不能选用。",
    ),
    Reason.SELF_TEST: LocalizedText(
        en="It was part of a self-test (`doctor --full`), so no agent got it and it changed nothing.",
        zh="它属于一次自检（`doctor --full`），所以没有交给 Agent，也没有产生任何效果。",
    ),
    Reason.PROBE_ANSWERED: LocalizedText(
        en="It answered the test card of `doctor`.", zh="这是对 `doctor` 测试卡片的点击。"
    ),
    Reason.REQUEST_NOT_SHOWN: LocalizedText(
        en="Refused: part of the request had not arrived, so it could not be allowed.",
        zh="已拒绝：请求内容还没有完整送达，因此不能批准。",
    ),
    # The schedules card.
    Reason.NOT_A_MANAGER: LocalizedText(
        en="Refused: that person cannot manage schedules there.", zh="已拒绝：此人不能在那里管理定时任务。"
    ),
    Reason.SCHEDULES_SHOWN: LocalizedText(
        en="The schedules card turned to another page.", zh="定时任务卡片切换了页面。"
    ),
    Reason.SCHEDULE_SAVED: LocalizedText(en="Schedule {detail} was saved.", zh="定时任务 {detail} 已保存。"),
    Reason.SCHEDULE_NOT_SAVED: LocalizedText(
        en="Refused: the schedule was not saved, and its form said why.",
        zh="已拒绝：定时任务没有保存，原因已显示在表单上。",
    ),
    Reason.SCHEDULE_FORM_STALE: LocalizedText(
        en="Refused: the schedule had changed since its form was opened.",
        zh="已拒绝：打开表单之后，定时任务被修改过。",
    ),
    Reason.SCHEDULE_PAUSED: LocalizedText(
        en="Schedule {detail} was paused.", zh="定时任务 {detail} 已暂停。"
    ),
    Reason.SCHEDULE_RESUMED: LocalizedText(
        en="Schedule {detail} was resumed.", zh="定时任务 {detail} 已恢复。"
    ),
    Reason.SCHEDULE_NOT_RESUMED: LocalizedText(
        en="Refused: the time of schedule {detail} has passed.",
        zh="已拒绝：定时任务 {detail} 的时间已经过了。",
    ),
    Reason.SCHEDULE_RUN_BY_HAND: LocalizedText(
        en="A run of schedule {detail} was asked for.", zh="已要求手动运行定时任务 {detail}。"
    ),
    Reason.SCHEDULE_DELETED: LocalizedText(
        en="Schedule {detail} was deleted.", zh="定时任务 {detail} 已删除。"
    ),
    Reason.CHECKBACK_CANCELLED: LocalizedText(
        en="Checkback {detail} was cancelled.", zh="回访 {detail} 已取消。"
    ),
    Reason.SCHEDULE_GONE: LocalizedText(
        en="Ignored: the schedule was deleted, or is not managed from there.",
        zh="已忽略：定时任务已删除，或不能在那里管理。",
    ),
}

SETTLEMENTS: dict[str, LocalizedText] = {
    Settlement.REPLY: LocalizedText(en="Answered by the agent.", zh="Agent 已回复。"),
    Settlement.CURSOR: LocalizedText(
        en="The agent confirmed its batch, without replying to this.",
        zh="Agent 确认收到了这一批，但没有回复这一条。",
    ),
    Settlement.NEXT_WATCH: LocalizedText(
        en="The agent went on watching, without replying to this.",
        zh="Agent 继续等待新消息，没有回复这一条。",
    ),
    Settlement.HANDED_TWICE: LocalizedText(
        en="The agent was given it twice, and gave no sign of having read it. It is not handed over again.",
        zh="已两次交给 Agent，但没有迹象表明它读过，不再交付。",
    ),
    Settlement.SKIPPED: LocalizedText(en="Skip was chosen, so it was not run.", zh="已选择跳过，没有运行。"),
    Settlement.NEVER_CONFIRMED: LocalizedText(
        en="Not run: nobody chose Run within 14 days.", zh="14 天内没有人选择运行，所以没有运行。"
    ),
    Settlement.TASK_OVER: LocalizedText(
        en="Dropped, because the task that asked had ended.", zh="提问的任务已经结束，不再处理。"
    ),
    Settlement.BLOCKING_CALL: LocalizedText(
        en="Returned to the call that was waiting for it.", zh="已返回给正在等待它的调用。"
    ),
    Settlement.SCHEDULE_DELETED: LocalizedText(
        en="Withdrawn, because its schedule was deleted.", zh="定时任务已删除，不再处理。"
    ),
    Settlement.COALESCED: LocalizedText(
        en="Posted by larkwatch, and merged into the reminder's next fire.",
        zh="已由 larkwatch 直接发出，并合并到这个提醒的下一次触发。",
    ),
    Settlement.NO_REPORT: LocalizedText(
        en="The agent took it, and sent no report in time.", zh="Agent 已领取，但没有按时发送结果。"
    ),
    Settlement.TOO_LATE: LocalizedText(
        en="Withdrawn, because no agent came for it in time.", zh="没有 Agent 及时领取，不再处理。"
    ),
    Settlement.LOST_ACCESS: LocalizedText(
        en="Withdrawn, because whoever asked had lost access.", zh="发起人已失去授权，不再处理。"
    ),
    Settlement.RECALL: LocalizedText(
        en="Withdrawn, because the message was recalled.", zh="消息被撤回，不再处理。"
    ),
    Settlement.STOP: LocalizedText(
        en="Dropped, because the conversation was stopped or replaced.",
        zh="会话被停止或替换，这条消息不再处理。",
    ),
}

RELEASES: dict[str, LocalizedText] = {
    Release.CANCELLED: LocalizedText(en="its call was cancelled", zh="调用被取消"),
    Release.CLIENT_LEFT: LocalizedText(en="the agent went away", zh="Agent 已离开"),
    Release.CLIENT_SILENT: LocalizedText(en="the agent gave no sign of life", zh="Agent 长时间没有动静"),
    Release.RESTART: LocalizedText(en="larkwatch restarted", zh="larkwatch 重启了"),
    Release.UNCONFIRMED: LocalizedText(en="the agent may never have got it", zh="Agent 可能没有收到"),
}

TURNS = {
    "queued": LocalizedText(
        en="Its turn waits for a free place, or for the agent to start.",
        zh="这一轮在等待空位，或等待 Agent 启动。",
    ),
    "running": LocalizedText(en="The agent is working on it.", zh="Agent 正在处理。"),
    "succeeded": LocalizedText(en="The agent finished.", zh="Agent 已完成。"),
    "failed": LocalizedText(en="The turn failed: {error}", zh="这一轮失败了：{error}"),
    "timed_out": LocalizedText(en="The turn timed out.", zh="这一轮超时了。"),
    "cancelled": LocalizedText(en="The turn was stopped.", zh="这一轮被停止了。"),
    "interrupted": LocalizedText(
        en="larkwatch stopped during the turn, which is run again only on request.",
        zh="larkwatch 在这一轮中途停止了，除非有人重试，否则不会再次运行。",
    ),
}

DELIVERIES = {
    "queued": LocalizedText(en="{what} has not gone out yet. {error}", zh="{what}还没有发出。{error}"),
    "sending": LocalizedText(en="{what} is being sent.", zh="{what}正在发送。"),
    "sent": LocalizedText(en="{what} was delivered.", zh="{what}已送达。"),
    "failed": LocalizedText(en="{what} was not delivered. {error}", zh="{what}未能送达。{error}"),
    "superseded": LocalizedText(en="{what} was replaced by a newer one.", zh="{what}已被更新的内容取代。"),
    "dropped": LocalizedText(
        en="{what} was not needed, or could not be shown. {error}", zh="{what}已无需发送，或未能显示。{error}"
    ),
    "uncertain": LocalizedText(
        en="{what} may or may not have arrived. {error}", zh="{what}可能没有送达。{error}"
    ),
}
