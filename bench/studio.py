"""How long a user of the studio waits, in a browser whose cache is empty."""

import json
import os
import shutil
import time
from collections.abc import Callable

from playwright.sync_api import Page, sync_playwright

from bench.interfaces import ROWS, TABLE
from bench.measure import Bench
from bench.server import Server, serving

CUSTOMERS = 450_000
MANY = 3000
OBJECTS = [
    {"kind": "worksheet", "name": "tick", "text": "select 1"},
    {"kind": "workflow", "name": "often", "text": "tasks: {tick: {worksheet: tick}}"},
    {"kind": "worksheet", "name": "rows", "text": "select * from t"},
    {"kind": "worksheet", "name": "spent", "text": f"select id % {CUSTOMERS} as customer, amount from t"},
    {
        "kind": "dashboard",
        "name": "bars",
        "text": "charts: [{worksheet: spent, type: bar, axis: customer, value: sum(amount)}]",
    },
]


def browse(bench: Bench, server: Server, page: Page) -> None:
    def timed(step: str, act: Callable[[], object], shown: str) -> None:
        started = time.perf_counter()
        act()
        page.wait_for_function(f"() => {shown}", polling="raf")
        bench.record(step, "Lakemill", server.cost_since(started))

    def has(text: str) -> str:
        return f"document.body.textContent.includes('{text}')"

    has_square = f"""document.querySelector('[aria-label^="tick #{MANY}:"]')"""
    url = f"http://127.0.0.1:{server.port}"
    timed("first load", lambda: page.goto(url, wait_until="commit"), has("spent"))
    timed("open a worksheet", page.get_by_role("link", name="rows").click, has("select * from t"))
    run = page.get_by_role("button", name="Run all").click
    timed(f"{ROWS:,} rows", run, f"{has(f'{ROWS:,} rows')} && {has('customer ')}")
    page.get_by_role("link", name="Dashboards").click()
    timed(f"open {CUSTOMERS:,} bars", page.get_by_role("link", name="bars").click, "document.querySelector('canvas')")
    timed("the next 40 bars", page.get_by_role("button", name="Next").click, has("Largest 41"))
    timed(f"{MANY:,} tables", lambda: page.goto(f"{url}/catalog/crowd", wait_until="commit"), has("crowded_0"))
    timed(f"{MANY:,} runs", lambda: page.goto(f"{url}/workflows/often/runs", wait_until="commit"), has_square)


def measure(bench: Bench) -> None:
    with bench.fresh_home() as home, sync_playwright() as playwright:
        bench.lakemill(home, "sql", "-e", TABLE)
        with serving(bench, home) as server:
            server.send("POST", "/api/objects", OBJECTS)
            server.send("POST", "/api/dashboards/bars/refresh")
            tables = "".join(f"create table crowd.crowded_{n} (id int);" for n in range(MANY))
            server.send("POST", "/api/sql", {"sql": f"create database crowd; {tables}"})
            for _ in range(MANY):
                run = json.loads(server.send("POST", "/api/workflows/often/runs", {}))
                while run["state"] != "succeeded":
                    run = json.loads(server.send("GET", f"/api/runs/{run['id']}"))
            for _ in range(bench.repeat):
                with playwright.chromium.launch(
                    executable_path=os.getenv("CHROMIUM") or shutil.which("chromium")
                ) as browser:
                    login = {"Authorization": f"Bearer {server.token}"}
                    browse(bench, server, browser.new_page(extra_http_headers=login, bypass_csp=True, locale="en"))
    bench.report("the studio, from a click until its result is on the page")
