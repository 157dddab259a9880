"""TPC-H's 22 queries. Lakemill reads the tables that it has imported, and the peers the same Parquet files."""

from collections.abc import Iterable
from pathlib import Path

from bench.measure import WORKLOADS, Bench, Cost, Outcome, require_equal
from bench.peers import SqlPeer, sql_peers
from bench.tpch_data import generate

TABLES = ("region", "nation", "supplier", "customer", "part", "partsupp", "orders", "lineitem")
NUMBERS = range(1, 23)
# Hive and Spark give a quotient of decimals six places, and DuckDB gives a double.
ROUNDING = 1e-6

Outcomes = dict[str, Outcome]


class Queries:
    def __init__(self, bench: Bench, scale: float, numbers: Iterable[int] = NUMBERS) -> None:
        self.bench, self.files = bench, generate(bench, scale, "parquet", TABLES)
        self.texts = {f"Q{number}": (WORKLOADS / f"tpch/q{number:02}.sql").read_text() for number in numbers}
        if "Q11" in self.texts:
            # The one parameter that depends on the scale.
            self.texts["Q11"] = self.texts["Q11"].replace("0.0001", f"{0.0001 / scale:.10f}")

    def load(self, home: Path) -> None:
        for table, file in self.files.items():
            self.bench.lakemill(home, "import", file, "--table", table)

    def on_lakemill(self, home: Path) -> Outcomes:
        outcomes = {}
        self.bench.settle(home)
        for name, text in self.texts.items():
            (script := home / f"{name}.sql").write_text(text)
            outcomes[name] = self.bench.query(home, "-f", script)
        return outcomes

    def on_peer(self, peer: SqlPeer) -> Outcomes:
        setup = [peer.attach(table, file) for table, file in self.files.items()]
        with self.bench.fresh_folder() as folder:
            outcomes = peer.run(folder, {"setup": setup} | {name: [text] for name, text in self.texts.items()})
        return {name: outcomes[name] for name in self.texts}


def total(outcomes: Outcomes) -> Cost:
    return sum((outcome.cost for outcome in outcomes.values()), Cost(0, 0))


def require_same(system: str, ours: Outcomes, theirs: Outcomes) -> None:
    for name in ours:
        require_equal(f"{name} on {system}", ours[name].answers[0], theirs[name].answers[0], ROUNDING)


def compare(bench: Bench, scale: float, numbers: Iterable[int]) -> None:
    queries = Queries(bench, scale, numbers)

    def record(system: str, outcomes: Outcomes) -> None:
        for name, outcome in outcomes.items():
            bench.record(name, system, outcome.cost)
        bench.record("total", system, total(outcomes))

    with bench.fresh_home() as home:
        queries.load(home)
        for _ in range(bench.repeat):
            record("Lakemill", ours := queries.on_lakemill(home))
            for peer in sql_peers(bench):
                record(peer.name, theirs := queries.on_peer(peer))
                require_same(peer.name, ours, theirs)
    seconds = bench.report(f"TPC-H scale {scale:g}")
    for peer in sql_peers(bench):
        ratio, name = min((seconds[name, peer.name] / seconds[name, "Lakemill"], name) for name in queries.texts)
        print(f"the worst ratio to {peer.name} is {ratio:.2f}, on {name}")
