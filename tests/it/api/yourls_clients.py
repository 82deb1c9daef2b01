"""Takes PyPI's yourls and pyourls3 through all of their calls: yourls_clients.py URL KEY"""

import sys
from collections.abc import Callable
from datetime import UTC, datetime, timedelta

import pyourls3
import pyourls3.exceptions
import yourls

URL, KEY = sys.argv[1:]
API = f"{URL}/yourls-api.php"


def fails(error: type[Exception], call: Callable[[], object]) -> Exception:
    try:
        call()
    except error as raised:
        return raised
    raise AssertionError(f"no {error.__name__}")


def check_yourls() -> None:
    client = yourls.YOURLSClient(API, signature=KEY)
    made = client.shorten("https://example.com/a?b=1&c=2", keyword="first", title="Café")
    assert (made.keyword, made.title, made.shorturl) == ("first", "Café", f"{URL}/first")
    age = datetime.now(UTC) - made.date.replace(tzinfo=UTC)
    assert timedelta(0) <= age < timedelta(minutes=5)
    generated = client.shorten("https://example.com/generated")
    assert client.expand("first") == client.expand(made.shorturl) == made.url
    assert client.url_stats("popular").clicks == 7

    def listed(order: str, limit: int, start: int = 0) -> list[str]:
        return [link.shorturl for link in client.stats(order, limit, start)[0]]

    assert listed("top", 1) == listed("bottom", 1, 2) == [f"{URL}/popular"]
    assert listed("last", 2) == [generated.shorturl, made.shorturl]
    assert sorted(listed("rand", 3)) == sorted(listed("top", 3))
    assert client.db_stats() == yourls.DBStats(total_clicks=7, total_links=3)

    fails(yourls.YOURLSNoURLError, lambda: client.shorten(""))
    fails(yourls.YOURLSNoLoopError, lambda: client.shorten(made.shorturl))
    fails(yourls.YOURLSHTTPError, lambda: client.expand("none"))
    fails(yourls.YOURLSHTTPError, lambda: client.url_stats("none"))
    # The client has errors of its own for these two, but only with the status 200 of older YOURLS.
    fails(yourls.YOURLSHTTPError, lambda: client.shorten(made.url))
    fails(yourls.YOURLSHTTPError, lambda: client.shorten("https://example.com/", keyword="first"))

    assert yourls.YOURLSClient(API, username="any", password=KEY).db_stats().total_links == 3
    stranger = yourls.YOURLSClient(API, signature="wrong")
    assert "unknown" in str(fails(yourls.YOURLSHTTPError, stranger.db_stats))


def check_pyourls3() -> None:
    errors = pyourls3.exceptions
    fails(errors.Pyourls3APIError, lambda: pyourls3.Yourls(URL, key="wrong"))
    client = pyourls3.Yourls(URL, key=KEY)
    made = client.shorten("https://example.com/second", keyword="second", title="Second")
    assert (made["shorturl"], made["url"]["keyword"]) == (f"{URL}/second", "second")
    assert client.expand("second") == "https://example.com/second"
    assert client.url_stats(made["shorturl"])["title"] == "Second"
    assert pyourls3.Yourls(URL, user="any", passwd=KEY).stats()["total_links"] == 4

    fails(errors.Pyourls3URLAlreadyExistsError, lambda: client.shorten(made["url"]["url"]))
    taken = fails(errors.Pyourls3APIError, lambda: client.shorten("https://example.com/", "second"))
    assert "error:keyword" in str(taken)
    fails(errors.Pyourls3APIError, lambda: client.expand("none"))
    fails(errors.Pyourls3APIError, lambda: client.url_stats("none"))


check_yourls()
check_pyourls3()
