"""The document and comment routes, called through lark-oapi's typed client."""

from lark_oapi.api.docx import v1 as docx
from lark_oapi.api.drive import v1 as drive
from lark_oapi.api.drive import v2 as drive_v2
from lark_oapi.api.wiki import v2 as wiki

from tests.unit.sandbox.official_calls import build, call, client_for


def read_and_answer(url, app_id, app_secret, node_token, comment_id):
    client = client_for(url, app_id, app_secret)
    documents, comments, replies = (
        client.docx.v1,
        client.drive.v1.file_comment,
        client.drive.v1.file_comment_reply,
    )

    token = call(client.wiki.v2.space.get_node, wiki, "GetNodeSpace", token=node_token).data.node.obj_token
    file = {"file_token": token, "file_type": "docx"}
    thread = file | {"comment_id": comment_id}
    asked = build(
        drive.MetaRequest,
        request_docs=[build(drive.RequestDoc, doc_token=token, doc_type="docx")],
        with_url=True,
    )
    [meta] = call(client.drive.v1.meta.batch_query, drive, "BatchQueryMeta", request_body=asked).data.metas
    blocks = call(documents.document_block.list, docx, "ListDocumentBlock", document_id=token).data.items
    runs = [element.text_run for element in blocks[1].text.elements]

    query = {"comment_ids": [comment_id]}
    [comment] = call(comments.batch_query, drive, "BatchQueryFileComment", query, **file).data.items
    [request] = comment.reply_list.replies
    reaction = {"action": "add", "reply_id": request.reply_id, "reaction_type": "Typing"}
    react = client.drive.v2.comment_reaction.update_reaction
    call(react, drive_v2, "UpdateReactionCommentReaction", reaction, **file)

    def saying(text):
        element = build(drive.ReplyElement, type="text_run", text_run=build(drive.TextRun, text=text))
        return build(drive.ReplyContent, elements=[element])

    def reply(text):
        return call(replies.create, drive, "CreateFileCommentReply", {"content": saying(text)}, **thread)

    draft, slip = reply("draft").data.reply_id, reply("slip").data.reply_id
    call(
        replies.update,
        drive,
        "UpdateFileCommentReply",
        {"content": saying("final")},
        reply_id=draft,
        **thread,
    )
    call(replies.delete, drive, "DeleteFileCommentReply", reply_id=slip, **thread)
    listed = call(replies.list, drive, "ListFileCommentReply", need_reaction=True, **thread).data.items
    call(comments.patch, drive, "PatchFileComment", {"is_solved": True}, **thread)
    reply_list = build(drive.ReplyList, replies=[build(drive.FileCommentReply, content=saying("overall"))])
    whole = build(drive.FileComment, reply_list=reply_list)
    call(comments.create, drive, "CreateFileComment", request_body=whole, **file)
    unsolved = call(comments.list, drive, "ListFileComment", is_solved=False, **file).data.items

    return {
        "title": call(documents.document.get, docx, "GetDocument", document_id=token).data.document.title,
        "url": meta.url,
        "text": call(
            documents.document.raw_content, docx, "RawContentDocument", document_id=token
        ).data.content,
        "anchored": [run.content for run in runs if run.text_element_style.comment_ids == [comment_id]],
        "request": [comment.quote, request.content.elements[0].person.user_id],
        "thread": [[each.user_id, [mark.reaction_key for mark in each.reactions]] for each in listed],
        "unsolved": [each.is_whole for each in unsolved],
        "refusal": reply("too late").code,
    }
