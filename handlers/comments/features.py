"""What this package adds to the bot. `bot.wiring` lists these features."""

from cards.comments import ShowComments, SwitchComments
from feishu.comments import COMMENT_ADDED
from handlers.base.clicks import owner_or_admin_only, unless_double_click
from handlers.base.feature import Feature
from handlers.comments import answers, intake, sender, switch

COMMENTS = Feature(
    events={COMMENT_ADDED: intake.on_comment, switch.TURNING_ON: switch.on_turning_on},
    clicks={
        ShowComments: owner_or_admin_only(switch.on_show),
        SwitchComments: unless_double_click(owner_or_admin_only(switch.on_switch)),
    },
    senders={"comment": sender.COMMENT_SENDER},
    on_update=answers.on_update,
)
