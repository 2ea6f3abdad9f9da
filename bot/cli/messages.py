"""`why`, `retry` and `dismiss`: the commands that trace and resolve single messages."""

from collections.abc import Iterator
from functools import partial
from typing import Annotated

import typer

from bot.cli.output import AsJson, Record, ask, language, local_time, localized, show, table

commands = typer.Typer()


@commands.command()
def why(
    message: Annotated[
        list[str] | None,
        typer.Argument(help="A message's id or some of its words, an event's key, or a document's link."),
    ] = None,
    chat: Annotated[
        str | None, typer.Option(metavar="NAME", help="Only this chat: a group or a person, by name or id.")
    ] = None,
    sender: Annotated[
        str | None, typer.Option("--from", metavar="NAME", help="Only from this person, by name or open id.")
    ] = None,
    date: Annotated[
        str | None,
        typer.Option(
            "--date", metavar="DAY", help="Only of this day: 2027-01-04, 01-04, today or yesterday."
        ),
    ] = None,
    unanswered: Annotated[
        bool, typer.Option("--unanswered", help="Only requests that have no answer, whatever the cause.")
    ] = False,
    limit: Annotated[int, typer.Option("--limit", "-n", min=1, max=100, help="How many events.")] = 5,
    as_json: AsJson = False,
) -> None:
    """Tell what became of a message, and why. Without one, of the latest events."""
    named = " ".join(message or ())
    if named.startswith("oc_"):
        named, chat = "", named
    filters = {"chat_id": chat, "sender": sender, "date": date, "unanswered": unanswered}
    stories = ask("why", message_id=named, **filters, limit=limit, lang=language())
    show(stories, as_json, partial(_lines, is_search=unanswered))


def _lines(result: Record, *, is_search: bool) -> Iterator[str]:
    if not result["stories"] and is_search:
        yield localized("Found no such request without an answer.", "没有找到符合条件的未回复请求。")
    elif not result["stories"]:
        yield localized(
            "No event is on record. If the bot should have got one, `larkwatch doctor` checks why it did not.",
            "没有任何事件的记录。如果机器人本应收到，可运行 `larkwatch doctor` 检查原因。",
        )
    for number, story in enumerate(result["stories"]):
        heading = map(story.get, ("key", "type", "chat_id", "sender_id", "sender_name", "state_in_words"))
        yield "\n" * bool(number) + "  ".join(filter(None, heading))
        if story.get("text"):
            yield f"  > {' '.join(story['text'].split())}"
        yield from (f"  {line}" for line in table([(_time(step), step["text"]) for step in story["steps"]]))
    if result.get("has_more"):
        yield localized("\nOlder events match too: raise -n.", "\n还有更早的事件符合条件，可调大 -n。")
    elif since := result.get("searched_since"):
        yield localized(
            f"\nEvents before {since} were not searched: give --date or --chat.",
            f"\n{since} 之前的事件没有搜索，请指定 --date 或 --chat。",
        )


def _time(step: Record) -> str:
    return f"{step['at'][:19].replace('T', ' ')} {step['zone']}" if "at" in step else ""


Names = Annotated[list[str], typer.Argument(metavar="ID...", help="Deliveries (dl_…), or events' keys.")]
Conversation = Annotated[
    bool,
    typer.Option("--conversation", help="Take every failed or uncertain message of their conversations."),
]


@commands.command()
def retry(
    names: Names,
    conversation: Conversation = False,
    may_double: Annotated[
        bool, typer.Option("--may-double", help="Send it even if it may have arrived before.")
    ] = False,
    skip_uncertain: Annotated[
        bool,
        typer.Option(
            "--skip-uncertain", help="Of a long text, send only the parts that surely did not arrive."
        ),
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Send undelivered messages again, in their order, or handle events that were set aside again."""
    retried = ask(
        "retry", **_selection(names, conversation), may_double=may_double, skip_uncertain=skip_uncertain
    )
    follow = localized("`larkwatch why {id}` follows it.", "可用 `larkwatch why {id}` 查看后续。")
    show(retried, as_json, lambda _: [retried["note"], follow.format(id=retried["id"])])


@commands.command()
def dismiss(names: Names, conversation: Conversation = False, as_json: AsJson = False) -> None:
    """Give up undelivered messages, or events that were set aside. Their words stay stored."""
    show(ask("dismiss", **_selection(names, conversation)), as_json, lambda dismissed: [dismissed["note"]])


def undelivered_lines(messages: list[Record]) -> Iterator[str]:
    if messages:
        yield ""
        yield from table(
            [
                (
                    one["delivery_id"],
                    one["state"],
                    local_time(one["created_at"]),
                    one["conversation"],
                    " ".join(filter(None, (_parts(one), one.get("error")))),
                )
                for one in messages
            ]
        )


def _parts(message: Record) -> str | None:
    words = message.get("parts_in_words")
    return words[language()] if words else None


def _selection(names: list[str], conversation: bool) -> Record:
    return {"id": names[0], "more_ids": names[1:], "whole_conversation": conversation, "lang": language()}
