"""How long a whole process takes to do very little."""

from datetime import date, timedelta

from bench.measure import Bench, require_equal

PARTITIONS = 10_000
FIRST_DAY = date(2000, 1, 1)


def measure(bench: Bench) -> None:
    with bench.fresh_home() as home:

        def timed(step: str, sql: str, expected: str) -> None:
            cost, output = bench.lakemill(home, "sql", "--format", "tsv", "-e", sql)
            require_equal(step, [output.splitlines()[1:]], [expected.split()])
            bench.record(step, "Lakemill", cost)

        fill = f"select id, date_add('{FIRST_DAY}', cast(id as int)) from range({PARTITIONS})"
        tables = {"external": "create external table", "managed": "create table"}
        for name, create in tables.items():
            script = f"{create} {name} (n bigint) partitioned by (dt string); insert into {name} {fill}"
            bench.lakemill(home, "sql", "-e", script)
        for turn in range(bench.repeat):
            timed("select 1", "select 1", "1")
            for name in tables:
                day = FIRST_DAY + timedelta(PARTITIONS + turn)
                timed(f"{name}: add one", f"alter table {name} add partition (dt = '{day}')", "")
                timed(
                    f"{name}: query one", f"select n from {name} where dt = date_add('{FIRST_DAY}', {turn})", str(turn)
                )
    bench.report(f"whole processes, on tables of {PARTITIONS:,} partitions")
