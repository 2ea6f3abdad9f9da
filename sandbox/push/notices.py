"""The app's notifications of comments. It hears of those that a person in its place would."""

import copy

from sandbox import scopes
from sandbox.push.delivery import Delivery, Pusher
from sandbox.state.comments import Reply
from sandbox.state.tenant import Tenant
from sandbox.wire import Json

EVENT = "drive.notice.comment_add_v1"


class CommentNotices:
    def __init__(self, tenant: Tenant, pusher: Pusher) -> None:
        self.deliveries: dict[Reply, Delivery] = {}
        self._tenant, self._pusher = tenant, pusher

    async def added(self, reply: Reply, notify: bool | None, wait: bool) -> None:
        self._tenant.changed()
        notified = self._concerns_app(reply) if notify is None else notify
        subscribed = EVENT in self._tenant.configuration.events
        if notified and subscribed and scopes.COMMENTS_READ in self._tenant.scopes:
            delivery = self.deliveries[reply] = Delivery(self._pusher.envelope(EVENT, self._event(reply)))
            await self._pusher.push(delivery, wait=wait)

    async def resend(self, reply: Reply, *, new_event_id: bool, wait: bool) -> Delivery:
        if reply not in self.deliveries:
            raise ValueError(f"{reply!r} never yielded an event")
        envelope = copy.deepcopy(self.deliveries[reply].envelope)
        if new_event_id:
            envelope["header"]["event_id"] = self._tenant.new_id("ev_")
        return await self._pusher.push(Delivery(envelope), wait=wait)

    def _concerns_app(self, reply: Reply) -> bool:
        bot, comment = self._tenant.bot, reply.comment
        if reply.author is bot:
            return self._tenant.quirks.own_comments_notify
        takes_part = any(earlier.author is bot for earlier in comment.replies)
        return bot in reply.mentioned or takes_part or comment.document.owner is bot

    def _event(self, reply: Reply) -> Json:
        tenant, comment = self._tenant, reply.comment
        quirks, is_first = tenant.quirks, reply is comment.first
        meta: Json = {
            "file_type": comment.document.file_type,
            "file_token": comment.document.token,
            "from_user_id": tenant.ids_of(reply.author),
            "to_user_id": tenant.ids_of(tenant.bot),
            "notice_type": "add_comment" if is_first else "add_reply",
        }
        event: Json = {"notice_meta": meta, "comment_id": comment.id}
        if not (is_first and quirks.new_comment_lacks_reply_id):
            event["reply_id"] = reply.id
        mentioned = tenant.bot in reply.mentioned
        match quirks.mention_flag:
            case "event":
                event["is_mentioned"] = mentioned
            case "notice_meta":
                meta["is_mentioned"] = mentioned
            case "never" | "always":
                event["is_mentioned"] = quirks.mention_flag == "always"
        return event
