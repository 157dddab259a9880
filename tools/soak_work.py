"""The soak's clients. Each checks the server's answers against what the server has acknowledged."""

import json
from collections.abc import Callable
from datetime import datetime
from random import Random
from typing import Any

import requests

BATCH_ROWS = 500
BATCHES_KEPT = 20
CARDS = 20
FRAME_ROWS = 50

TABLES = f"""
create table orders (batch bigint, n bigint, amount bigint);
create table summary (batch bigint, amount bigint);
create table ticks (due bigint);
create table txn (card int, amount bigint, ts bigint, index (key=card, ts=ts, ttl={FRAME_ROWS}, ttl_type=latest));
deploy spending select max(amount) over w latest, sum(amount) over w total, count(amount) over w n from txn
    window w as (partition by card order by ts rows between {FRAME_ROWS} preceding and current row)
"""
OBJECTS = [
    ("worksheet", "tick", "insert into ticks values (unix_timestamp('${due}'))"),
    ("worksheet", "summarize", "insert overwrite summary select batch, sum(amount) from orders group by batch"),
    ("worksheet", "orders", "select * from orders"),
    ("worksheet", "summary", "select * from summary"),
    ("dashboard", "live", "charts: [{worksheet: orders, type: bar, axis: batch, value: sum(amount)}]"),
    ("dashboard", "daily", "charts: [{worksheet: summary, type: bar, axis: batch, value: sum(amount)}]"),
    (
        "workflow",
        "often",
        """
dates: {due: {format: "yyyy-MM-dd HH:mm:ss"}}
tasks:
  tick: {worksheet: tick}
  summarize: {worksheet: summarize, needs: [tick], retries: 5, retry_delay_seconds: 0}
  charts: {dashboard: daily, needs: [summarize]}
triggers: [{every: 2 seconds, missed: all, enabled: true}]
""",
    ),
]
TICK_SECONDS = 2


class Wrong(Exception):
    """The server gave a wrong answer, or an error."""


class Overtaken(Wrong):
    """With no retention, a commit may delete a file that a query has yet to open. The last check allows none."""


def expect(holds: object, what: str, found: object) -> None:
    if not holds:
        kind = Overtaken if ".parquet" in str(found) and "No such file" in str(found) else Wrong
        raise kind(f"{what}: {str(found)[:1000]}")


class Api:
    """One thread's connection. A killed server shows as a `requests.RequestException`."""

    def __init__(self, url: Callable[[], str], token: str) -> None:
        self.url, self.http = url, requests.Session()
        self.http.trust_env = False
        self.http.headers["Authorization"] = f"Bearer {token}"

    def send(self, method: str, path: str, body: Any = None, data: str | None = None) -> list[Any]:
        """The answer's lines of JSON."""
        response = self.http.request(method, self.url() + path, json=body, data=data, timeout=120)
        expect(response.ok, f"{method} {path} failed", response.text)
        return [json.loads(line) for line in response.content.splitlines()]

    def rows(self, sql: str) -> list[list[Any]]:
        lines = self.send("POST", "/api/sql", {"sql": sql})
        expect(lines[-1] == {"end": True}, f"`{sql}` failed", lines[-1])
        return [row for line in lines for row in line.get("rows", [])]

    def openmldb(self, method: str, path: str, body: Any) -> Any:
        (answer,) = self.send(method, f"/dbs/default/{path}", body)
        expect(answer["code"] == 0, f"{method} {path} failed", answer)
        return answer.get("data")


class Sequence:
    """Writes numbered from 1, made one at a time. One that a kill cut off may or may not have been stored."""

    def __init__(self) -> None:
        self.acknowledged = self.sent = 0

    def check(self, latest: int, least: int, what: str) -> None:
        """`least` is what had been acknowledged when the question was asked."""
        expect(least <= latest <= self.sent, f"{what}: the latest write should be {least} to {self.sent}", latest)

    def advance(self, read_latest: Callable[[], int], write: Callable[[int], object], what: str) -> None:
        if self.sent > self.acknowledged:
            self.check(latest := read_latest(), self.acknowledged, what)
            self.acknowledged = latest
        self.sent = self.acknowledged + 1
        write(self.sent)
        self.acknowledged = self.sent


class Work:
    """Tables are trimmed as they are filled, so that the data's own size is level."""

    def __init__(self, seed: int) -> None:
        self.chance, self.batches, self.cards = Random(seed), Sequence(), [Sequence() for _ in range(CARDS)]
        self.ticks = 0

    def set_up(self, api: Api) -> None:
        api.rows(TABLES)
        api.send("POST", "/api/objects", [{"kind": kind, "name": name, "text": text} for kind, name, text in OBJECTS])

    def check_batches(self, rows: list[list[int]], least: int, what: str) -> int:
        """Each batch is whole and there once, and none of the kept ones is missing. Gives the latest."""
        latest = max((batch for batch, _ in rows), default=0)
        self.batches.check(latest, least, what)
        first = min([max(1, latest - BATCHES_KEPT + 1), *(batch for batch, _ in rows)])
        whole = [[batch, sum(range(batch, batch + BATCH_ROWS))] for batch in range(first, latest + 1)]
        expect(sorted(rows) == whole, f"{what}: batches are missing, doubled or partial", sorted(rows))
        return latest

    def read_orders(self, api: Api) -> int:
        least = self.batches.acknowledged
        return self.check_batches(api.rows("select batch, sum(amount) from orders group by batch"), least, "orders")

    def upload(self, api: Api) -> None:
        def write(batch: int) -> None:
            text = "batch,n,amount\n" + "".join(f"{batch},{n},{batch + n}\n" for n in range(BATCH_ROWS))
            (upload,) = api.send("POST", "/api/uploads?file=orders.csv", data=text)
            api.send("GET", f"/api/uploads/{upload['id']}/preview")
            api.send("POST", f"/api/uploads/{upload['id']}/import?table=orders&mode=append")
            api.send("DELETE", f"/api/uploads/{upload['id']}")

        self.batches.advance(lambda: self.read_orders(api), write, "orders")
        api.rows(f"delete from orders where batch <= {self.read_orders(api) - BATCHES_KEPT}")

    def view_dashboards(self, api: Api) -> None:
        for name, least in (("live", self.batches.acknowledged), ("daily", 0)):
            path = f"/api/dashboards/{name}"
            (answer,) = api.send("POST", f"{path}/refresh") if name == "live" else api.send("GET", path)
            for chart in answer["charts"]:
                expect(not chart.get("error"), f"the dashboard {name} failed", chart)
                self.check_batches(chart.get("rows") or [], least, f"the dashboard {name}")

    def read_card(self, api: Api, card: int) -> int:
        """A card's amounts are 1, 2, 3 and so on, so the latest tells what the frame holds."""
        least = self.cards[card].acknowledged
        answer = api.openmldb("POST", "deployments/spending", {"input": [[card, 0, 1 << 40]]})
        ((latest, total, count),) = answer["data"]
        self.cards[card].check(latest, least, f"card {card}")
        frame = range(max(1, latest - FRAME_ROWS + 1), latest + 1)
        expect([total, count] == [sum(frame), len(frame) + 1], f"card {card} has wrong features", answer)
        return int(latest)

    def request_features(self, api: Api) -> None:
        self.read_card(api, self.chance.randrange(CARDS))

    def write_online(self, api: Api) -> None:
        card = self.chance.randrange(CARDS)
        self.cards[card].advance(
            lambda: self.read_card(api, card),
            lambda amount: api.openmldb("PUT", "tables/txn", {"value": [[card, amount, amount]]}),
            f"card {card}",
        )

    def watch_runs(self, api: Api) -> None:
        """Every due time has run once, in order, and whatever has succeeded is stored."""
        (runs,) = api.send("GET", "/api/runs?limit=100")
        for run in runs:
            expect(run["state"] in ("waiting", "running", "succeeded"), "a run did not succeed", run)
        done = {
            int(datetime.fromisoformat(run["scheduled_at"]).timestamp()) for run in runs if run["state"] == "succeeded"
        }
        ticks = [due for (due,) in api.rows("select due from ticks")]
        steady = [ticks[0] + n * TICK_SECONDS for n in range(len(ticks))]
        expect(ticks == steady, "due times are missing or doubled", ticks[-50:])
        expect(done <= set(ticks) and len(ticks) >= self.ticks, "a run's rows are lost", ticks[-50:])
        self.ticks = len(ticks)

    def check_all(self, api: Api, seconds: float) -> None:
        self.read_orders(api)
        for card in range(CARDS):
            self.read_card(api, card)
        self.watch_runs(api)
        expect(self.ticks >= seconds / TICK_SECONDS - 10, "the scheduler has fallen behind; runs", self.ticks)

    def clients(self) -> list[tuple[Callable[[Api], None], float]]:
        """Each with the seconds that it rests between turns."""
        return [
            (self.upload, 0.5),
            (self.view_dashboards, 0.3),
            (self.write_online, 0.005),
            (self.request_features, 0.005),
            (self.watch_runs, 1),
        ]
