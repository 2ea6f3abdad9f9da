"""Time zones by their IANA names, with a suggestion for whatever else people type."""

import re
import unicodedata
from difflib import get_close_matches
from functools import cache
from importlib.resources import files
from zoneinfo import ZoneInfo

from core.errors import Refusal
from core.language import LocalizedText, quoted

# For each zone: the nicknames, abbreviations and standard offset by which people mean it.
_ALSO_KNOWN_AS = {
    "Asia/Shanghai": "+8:00 cst bjt beijing peking china shenzhen guangzhou hangzhou chengdu "
    "北京 中国 上海 深圳 广州 杭州 成都 东八区",
    "Asia/Hong_Kong": "hkt 香港",
    "Asia/Taipei": "台北 台湾",
    "Asia/Singapore": "sgt 新加坡",
    "Asia/Tokyo": "+9:00 jst 东京 日本",
    "Asia/Seoul": "kst 首尔 韩国",
    "Asia/Bangkok": "+7:00 曼谷",
    "Asia/Kolkata": "+5:30 ist india delhi mumbai 印度",
    "Asia/Dubai": "+4:00 迪拜",
    "Australia/Sydney": "+10:00 aest aedt 悉尼",
    "Europe/Moscow": "+3:00 msk 莫斯科",
    "Europe/Berlin": "+1:00 cest 柏林",
    "Europe/London": "bst uk 伦敦 英国",
    "America/New_York": "-5:00 est edt et eastern 纽约 美东",
    "America/Chicago": "-6:00 cst cdt ct central 芝加哥",
    "America/Denver": "-7:00 mst mdt mt mountain",
    "America/Los_Angeles": "-8:00 pst pdt pt pacific san_francisco seattle 洛杉矶 旧金山 美西",
    "UTC": "+0:00 -0:00 z",
}
# IANA lists these, but the first two ignore summer time, which few who type them expect.
_MISLEADING = ("EST", "MST", "Factory")
_OFFSET = re.compile(r"(?:utc|gmt)?_?([-+])_?(\d\d?)(?::?(\d\d))?")
_NO_SUCH_ZONE = LocalizedText(
    en="{name} is not a time zone's Area/City name; {advice}",
    zh="{name}不是「地区/城市」形式的时区名称，{advice}",
)
_USE_ONE_LIKE = LocalizedText(en="use one like Asia/Shanghai.", zh="请写成 Asia/Shanghai 这样的形式。")


def parse_zone(name: str) -> ZoneInfo:
    key = "_".join(unicodedata.normalize("NFKC", name).lower().split())
    if known := _zone_names().get(key):
        return ZoneInfo(known)
    suggestions = _suggestions(key[:60])
    did_you_mean = LocalizedText(
        en=f"did you mean {' or '.join(suggestions)}?", zh=f"你是指 {' 或 '.join(suggestions)} 吗？"
    )
    raise Refusal(
        _NO_SUCH_ZONE.format(name=quoted(name), advice=did_you_mean if suggestions else _USE_ONE_LIKE)
    )


@cache
def _zone_names() -> dict[str, str]:
    # tzdata's own list: `zoneinfo.available_timezones` opens hundreds of files.
    names = files("tzdata").joinpath("zones").read_text(encoding="utf-8").split()
    return {name.lower(): name for name in names if name not in _MISLEADING}


def _suggestions(key: str) -> list[str]:
    if offset := _OFFSET.fullmatch(key):
        return _nicknamed(f"{offset[1]}{int(offset[2])}:{offset[3] or '00'}")
    place = re.sub(r"(?:_standard)?_time$|(?:标准)?时间$", "", key.rpartition("/")[2])
    if nicknamed := _nicknamed(place):
        return nicknamed
    cities = {known.rpartition("/")[2]: name for known, name in reversed(_zone_names().items())}
    return [cities[city] for city in get_close_matches(place, cities, n=1, cutoff=0.8)]


def _nicknamed(nickname: str) -> list[str]:
    return [zone for zone, nicknames in _ALSO_KNOWN_AS.items() if nickname in nicknames.split()]
