"""Checks the credentials with Feishu before the server uses them, so that whoever starts or reloads it is told."""

import asyncio
import logging

from core.clock import Clock
from core.config.settings import Settings
from core.errors import Refusal
from feishu.client import FeishuClient
from feishu.errors import BadCredentials, FeishuError

logger = logging.getLogger(__name__)

CHECK_TIMEOUT_SECONDS = 2.0


async def refuse_wrong_credentials(settings: Settings, clock: Clock) -> None:
    app_id, app_secret = settings.credentials()
    feishu = FeishuClient(base_url=settings.open_url, app_id=app_id, app_secret=app_secret, clock=clock)
    try:
        async with feishu, asyncio.timeout(CHECK_TIMEOUT_SECONDS):
            await feishu.check_credentials()
    except BadCredentials as error:
        raise Refusal(str(error)) from None
    except (FeishuError, TimeoutError) as error:
        # The server starts even if Feishu gave no clear answer. It keeps asking, and reports what it finds.
        logger.debug("The credentials are not checked yet: %r", error)
