"""An app built only on lark-oapi, run as a child process because its ws.Client never gives up its loop.

It prints its port, takes webhook pushes at /webhook, and takes the test's orders at the other paths.
"""

import io
import json
import queue
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import lark_oapi as lark
from lark_oapi.api.application import v6 as application
from lark_oapi.api.cardkit import v1 as cardkit
from lark_oapi.api.im import v1 as im
from lark_oapi.event.callback.model.p2_card_action_trigger import P2CardActionTriggerResponse

from tests.unit.sandbox.builders import card, markdown
from tests.unit.sandbox.official_calls import build, call, client_for
from tests.unit.sandbox.official_documents import read_and_answer
from tests.unit.sandbox.official_user import tour_as_user

heard = []
connect_orders = queue.Queue()


def on_message(data):
    message = data.event.message
    mentioned = [mention.id.open_id for mention in message.mentions or ()]
    heard.append([data.event.sender.sender_id.open_id, json.loads(message.content)["text"], mentioned])


def on_comment(data):
    event = data.event
    heard.append([event.notice_meta.from_user_id.open_id, event.reply_id, event.is_mentioned])


def on_click(data):
    said = f"{data.event.operator.open_id} chose {data.event.action.form_value['version']}"
    toast = {"type": "success", "content": "Saved"}
    return P2CardActionTriggerResponse(
        {"toast": toast, "card": {"type": "raw", "data": card(markdown(said))}}
    )


dispatcher = (
    lark.EventDispatcherHandler.builder("the-key", "the-token")
    .register_p2_im_message_receive_v1(on_message)
    .register_p2_drive_notice_comment_add_v1(on_comment)
    .register_p2_card_action_trigger(on_click)
    .build()
)


def tour(url, app_id, app_secret, chat_id, file_message_id, file_key):
    client = client_for(url, app_id, app_secret)
    messages, kit = client.im.v1.message, client.cardkit.v1

    def send(msg_type, content):
        body = {"receive_id": chat_id, "msg_type": msg_type, "content": json.dumps(content)}
        return call(messages.create, im, "CreateMessage", body, receive_id_type="chat_id")

    first = send("text", {"text": "first"}).data.message_id
    reply = {"msg_type": "text", "content": '{"text":"second"}', "reply_in_thread": True}
    thread_id = call(messages.reply, im, "ReplyMessage", reply, message_id=first).data.thread_id
    call(
        messages.update,
        im,
        "UpdateMessage",
        {"msg_type": "text", "content": '{"text":"edited"}'},
        message_id=first,
    )
    emoji = {"reaction_type": build(im.Emoji, emoji_type="DONE")}
    call(client.im.v1.message_reaction.create, im, "CreateMessageReaction", emoji, message_id=first)

    shown = send("interactive", card(markdown("working"))).data.message_id
    call(
        messages.patch, im, "PatchMessage", {"content": json.dumps(card(markdown("done")))}, message_id=shown
    )

    streaming = json.dumps(card(markdown("", element_id="answer"), streaming_mode=True))
    card_id = call(
        kit.card.create, cardkit, "CreateCard", {"type": "card_json", "data": streaming}
    ).data.card_id
    send("interactive", {"type": "card", "data": {"card_id": card_id}})
    frame = {"content": "streamed", "sequence": 1}
    call(kit.card_element.content, cardkit, "ContentCardElement", frame, card_id=card_id, element_id="answer")

    upload = {"file_type": "stream", "file_name": "report.txt", "file": io.BytesIO(b"all well")}
    send("file", {"file_key": call(client.im.v1.file.create, im, "CreateFile", upload).data.file_key})
    image = {"image_type": "message", "image": io.BytesIO(b"\x89PNG")}
    picture = send(
        "image", {"image_key": call(client.im.v1.image.create, im, "CreateImage", image).data.image_key}
    )
    call(messages.delete, im, "DeleteMessage", message_id=picture.data.message_id)

    where = {"message_id": file_message_id, "file_key": file_key, "type": "file"}
    download = call(client.im.v1.message_resource.get, im, "GetMessageResource", **where)
    topic = call(messages.list, im, "ListMessage", container_id_type="thread", container_id=thread_id)
    members = call(client.im.v1.chat_members.get, im, "GetChatMembers", chat_id=chat_id)
    app = call(
        client.application.v6.application.get, application, "GetApplication", app_id="me", lang="en_us"
    )
    return {
        "download": [download.file_name, download.file.read().decode()],
        "topic": [item.body.content for item in topic.data.items],
        "sender": call(messages.get, im, "GetMessage", message_id=first).data.items[0].sender.id,
        "chat": call(client.im.v1.chat.get, im, "GetChat", chat_id=chat_id).data.name,
        "members": [member.name for member in members.data.items],
        "owner": app.data.app.owner.owner_id,
        "refusal": send("interactive", card({"tag": "note"})).code,
    }


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if self.path == "/webhook":
            request = lark.RawRequest()
            request.uri, request.headers, request.body = self.path, dict(self.headers), body
            response = dispatcher.do(request)
            status, answer = response.status_code, response.content
        else:
            status, answer = 200, json.dumps(self.obey(json.loads(body))).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(answer)))
        self.end_headers()
        self.wfile.write(answer)

    def obey(self, arguments):
        if self.path == "/tour":
            return tour(**arguments)
        if self.path == "/documents":
            return read_and_answer(**arguments)
        if self.path == "/tour_as_user":
            return tour_as_user(**arguments)
        if self.path == "/connect":
            return connect_orders.put(arguments)
        return [heard.pop(0) for _ in range(len(heard))]


if __name__ == "__main__":
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    print(server.server_port, flush=True)
    order = connect_orders.get(timeout=300)
    lark.ws.Client(
        **order, event_handler=dispatcher, auto_reconnect=False, log_level=lark.LogLevel.ERROR
    ).start()
