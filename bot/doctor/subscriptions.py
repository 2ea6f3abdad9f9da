"""The check of the events and callbacks that the app subscribes to."""

from collections.abc import AsyncIterator

from bot.doctor.app import BY_A_SCAN, needed_requirements
from bot.doctor.check import CheckContext, Finding, Subject, verbatim
from core.language import LocalizedText
from feishu.errors import FeishuError

EVENTS = Subject("subscriptions.events", LocalizedText(en="Events", zh="事件订阅"))
CALLBACKS = Subject("subscriptions.callbacks", LocalizedText(en="Callbacks", zh="回调订阅"))

_SUBSCRIBED = LocalizedText(en="Subscribed.", zh="已订阅。")
_NOT_SAID = LocalizedText(en="Feishu does not say which the app has.", zh="飞书没有告知应用订阅了哪些。")
_LACKS = LocalizedText(en="The app does not subscribe to {names}.", zh="应用没有订阅 {names}。")
_SUBSCRIBE = LocalizedText(
    en="Add what is missing at {page}, then publish a version. {scan}",
    zh="请到 {page} 添加并发布版本。{scan}",
)
_OTHER_TRANSPORT = LocalizedText(
    en="Feishu sends them by {theirs}, but larkwatch listens by {ours}.",
    zh="飞书通过 {theirs} 发送回调，而 larkwatch 使用 {ours} 接收。",
)
_MATCH = LocalizedText(
    en="Change it at {page} and publish a version, or change the setting `transport`.",
    zh="请到 {page} 修改并发布版本，或修改配置项 `transport`。",
)


async def check_subscriptions(exam: CheckContext) -> AsyncIterator[Finding]:
    if exam.feishu is None or exam.app is None:
        for subject in (EVENTS, CALLBACKS):
            yield subject.unknown(_NOT_SAID)
        return
    app, needed, page = exam.app, await needed_requirements(exam), exam.console_page("event")

    def compare(subject: Subject, wanted: list[tuple[str, bool]], present: frozenset[str] | None) -> Finding:
        if present is None:
            return subject.unknown(_NOT_SAID)
        if not (missing := [(name, essential) for name, essential in wanted if name not in present]):
            return subject.ok(_SUBSCRIBED)
        conclude = subject.failed if any(essential for _, essential in missing) else subject.warning
        names = ", ".join(dict(missing))
        return conclude(_LACKS.format(names=names), _SUBSCRIBE.format(page=page, scan=BY_A_SCAN))

    try:
        events = await exam.feishu.subscribed_events(app.version_id) if app.version_id else None
    except FeishuError as error:
        yield EVENTS.unknown(verbatim(error))
    else:
        yield compare(EVENTS, [(name, one.essential) for one in needed for name in one.events], events)

    ours, theirs = exam.settings.transport, app.callback_transport
    if theirs in ("websocket", "webhook") and theirs != ours:
        yield CALLBACKS.warning(_OTHER_TRANSPORT.format(theirs=theirs, ours=ours), _MATCH.format(page=page))
    else:
        callbacks = [(name, one.essential) for one in needed for name in one.callbacks]
        yield compare(CALLBACKS, callbacks, app.callbacks)
