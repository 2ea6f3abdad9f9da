"""What goes wrong on Feishu's side."""

import random
from collections.abc import Sequence

from benchmarks.chaos.script import Fault
from sandbox import Feishu, Message
from sandbox.errors import RATE_LIMITED
from sandbox.state.comments import Comment

ROUTES = {"send": 12, "reply_comment": 2, "patch": 2, "card_replace": 2, "card_create": 1, "card_content": 1}
RECENT = 200


async def inject_fault(
    feishu: Feishu, fault: Fault, said: Sequence[Message | Comment], chance: random.Random
) -> None:
    (route,) = chance.choices(list(ROUTES), list(ROUTES.values()))
    match fault:
        case Fault.DUPLICATE if said:
            # Mostly a recent one, which may still be on its way; sometimes one from several restarts ago.
            again = chance.choice(said[-RECENT:] if chance.random() < 0.8 else said)
            await feishu.resend(again, new_event_id=chance.random() < 0.5, wait=False)
        case Fault.DELAY:
            feishu.faults.delay_event(chance.uniform(0.1, 3))
        case Fault.DROP_SOCKET:
            await feishu.drop_connections()
        case Fault.EXPIRE_TOKENS:
            feishu.expire_tokens()
        case Fault.RATE_LIMIT:
            feishu.faults.fail(route, code=RATE_LIMITED)
        case Fault.FAIL_BEFORE | Fault.FAIL_AFTER:
            after_applying = fault is Fault.FAIL_AFTER
            if chance.random() < 0.5:
                feishu.faults.disconnect(route, after_applying=after_applying)
            else:
                feishu.faults.fail(
                    route, status=chance.choice([500, 502, 504]), after_applying=after_applying
                )
