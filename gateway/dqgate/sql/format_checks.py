"""Whether a text is a well-formed identifier, address or code. Each check takes bounded time."""

from __future__ import annotations

import ipaddress
import re
from collections.abc import Callable
from functools import cache
from urllib.parse import urlsplit

from stdnum import iban, luhn

_MAX_URL = 8192
_MAX_EMAIL = 254
_SHORTEST_CARD = 13

_UUID = re.compile(r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}")
_ATOM = r"[\w!#$%&'*+/=?^`{|}~-]++"
_LABEL = r"(?!-)(?:[^\W_]|-){1,63}+(?<!-)"
_EMAIL = re.compile(rf"(?=[^@]{{1,64}}@){_ATOM}(?:\.{_ATOM})*+@{_LABEL}(?:\.{_LABEL})++")
_URL = re.compile(r'[^\s\x00-\x1f\x7f<>"\\]+')
_IBAN = re.compile(r"[A-Za-z0-9 ]{15,42}")
_DIGIT_GROUPS = re.compile(r"[0-9]++(?:[ -][0-9]++)*+")
# Card issuers' numbers start with 22 to 27, or with 3 to 6. That leaves out epoch times and dates.
_CARD_START = r"(?<![0-9])(?<![0-9]\.)(?=2[2-7]|[3-6])"
_ENOUGH_DIGITS = re.compile(r"[2-6](?:[ -]?[0-9]){12}")
"""Every layout starts like this. Most texts fail it, at a fraction of the layouts' cost."""
_CARD_LAYOUTS = [
    re.compile(rf"{_CARD_START}(?=({layout.replace('_', '[ -]')})(?!\d))", re.ASCII)
    for layout in (r"\d{13,19}|\d{4}_\d{6}_\d{4,5}|(?:\d{4}_){3}\d{1,4}", r"(?:\d{4}_){4}\d{3}")
]


def has_card_number(text: str) -> bool:
    """Whether the text holds a Luhn-valid card number, unbroken or grouped as on a card."""
    if len(text) < _SHORTEST_CARD or not _ENOUGH_DIGITS.search(text):
        return False
    return any(_is_luhn(found[1]) for layout in _CARD_LAYOUTS for found in layout.finditer(text))


def _is_luhn(text: str) -> bool:
    if len(text) > 64 or not _DIGIT_GROUPS.fullmatch(text):
        return False
    return luhn.is_valid(text.replace(" ", "").replace("-", ""))


def _is_url(text: str) -> bool:
    if len(text) > _MAX_URL or not _URL.fullmatch(text):
        return False
    try:
        url = urlsplit(text)
        return bool(url.scheme and url.hostname) and url.port != 0
    except ValueError:
        return False


def _is_address(parse: Callable[[str], object]) -> Callable[[str], bool]:
    def check(text: str) -> bool:
        try:
            return len(text) <= 64 and parse(text) is not None
        except ValueError:
            return False

    return check


@cache
def _iso_codes() -> tuple[frozenset[str], frozenset[str]]:
    """The countries and the currencies. Reading them is slow, so it waits for the first use."""
    import pycountry

    countries = frozenset(country.alpha_2 for country in pycountry.countries)
    return countries, frozenset(currency.alpha_3 for currency in pycountry.currencies)


CHECKS: dict[str, Callable[[str], bool]] = {
    "IS_COUNTRY": lambda text: text in _iso_codes()[0],
    "IS_CURRENCY": lambda text: text in _iso_codes()[1],
    "IS_EMAIL": lambda text: len(text) <= _MAX_EMAIL and bool(_EMAIL.fullmatch(text)),
    "IS_IBAN": lambda text: (
        bool(_IBAN.fullmatch(text)) and iban.is_valid(text, check_country=False)
    ),
    "IS_IPV4": _is_address(ipaddress.IPv4Address),
    "IS_IPV6": _is_address(ipaddress.IPv6Address),
    "IS_LUHN": _is_luhn,
    "IS_URL": _is_url,
    "IS_UUID": lambda text: bool(_UUID.fullmatch(text)),
}
