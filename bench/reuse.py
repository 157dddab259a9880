"""The pipeline run again, with nothing changed and after appends. DuckDB rebuilds everything each time."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from bench.measure import Bench
from bench.peers import DUCKDB
from bench.pipeline import CUSTOMERS, ORDERS, Pipeline, Run

REPORT_EVERY = 25
# Read as text, so that a repeat is exact.
SOURCE = """
create table orders as from read_csv('{orders}', all_varchar = true);
create table facts as select greatest(3, (count(*) * {share})::bigint) size, max(o_orderkey::bigint) last_key,
    (select count(*) from '{customers}') customers from orders"""
# A third of TPC-H's customers have no order, and they are drawn like the others.
BATCH = """
copy (
    select orders.* replace (
        if(n % 3 = 0, o_orderkey, (last_key + {batch} * size + n)::varchar) as o_orderkey,
        if(n % 3 = 0, o_custkey, (1 + hash(n || '/{batch}') % customers)::varchar) as o_custkey)
    from orders natural join (
        select o_orderkey, row_number() over (order by hash(o_orderkey || '/{batch}')) n from orders), facts
    where n <= size
) to '{file}' (force_quote (o_comment))"""


def more_orders(pipeline: Pipeline, folder: Path, batches: int, share: float) -> list[Path]:
    """Each file has `share` of the orders, drawn at random: a third as they are, the rest with new keys and buyers."""
    files = [folder / f"orders-{batch}.csv" for batch in range(batches)]
    source = SOURCE.format(orders=pipeline.files[ORDERS], customers=pipeline.files[CUSTOMERS], share=share)
    DUCKDB.ask(folder, [source, *(BATCH.format(batch=batch, file=file) for batch, file in enumerate(files))])
    return files


def append(bench: Bench, home: Path, file: Path) -> None:
    bench.lakemill(home, "import", file, "--table", ORDERS, "--mode", "append")


def reused(run: Run) -> str:
    return ", ".join(f"{task['name']} {task.get('reuse')}" for task in run.tasks)


def rebuild(pipeline: Pipeline, home: Path, last: Run) -> Run:
    full = pipeline.on_lakemill(home, "--full")
    last.require_charts("run --full", full.answers)
    return full


def compare(bench: Bench, pipeline: Pipeline) -> None:
    reuses: dict[str, set[str]] = defaultdict(set)

    def record(step: str, run: Run, appended: Sequence[Path] = ()) -> None:
        bench.record(step, "Lakemill", run.cost)
        reuses[step].add(reused(run))
        if not bench.alone:
            bench.record(step, DUCKDB.name, pipeline.on_peer(DUCKDB, run, appended)[1])

    def with_reuse(more: Path) -> Run:
        with bench.fresh_home(reuse=True) as home:
            pipeline.load(home)
            first, second = pipeline.on_lakemill(home), pipeline.on_lakemill(home)
            second.require_charts("the first run", first.answers)
            append(bench, home, more)
            third = pipeline.on_lakemill(home)
            rebuild(pipeline, home, third)
        record("first run", first)
        record("nothing changed", second)
        record("1% more orders", third, [more])
        return first

    def without_reuse() -> Run:
        with bench.fresh_home() as home:
            pipeline.load(home)
            first = pipeline.on_lakemill(home)
        bench.record("first run", "Lakemill, reuse off", first.cost)
        return first

    with bench.fresh_folder() as folder:
        (more,) = more_orders(pipeline, folder, 1, 0.01)
        for turn in range(bench.repeat):
            # The difference sought is a few percent, so neither always goes first.
            one, other = (without_reuse(), with_reuse(more)) if turn % 2 else (with_reuse(more), without_reuse())
            one.require_charts("reuse on and off", other.answers)
    bench.report(pipeline.title)
    for step, seen in reuses.items():
        print(f"reuse, {step}: {'; or '.join(sorted(seen))}")


def footprint(home: Path) -> tuple[int, float]:
    """How many files, and the megabytes that they take. Hard links to a file count once."""
    stats = (path.lstat() for path in home.rglob("*") if path.is_file() and not path.is_symlink())
    blocks = {stat.st_ino: stat.st_blocks for stat in stats}
    return len(blocks), sum(blocks.values()) * 512 / 2**20


def grow(bench: Bench, pipeline: Pipeline, appends: int) -> None:
    """Shows whether many small appends make runs slower, or leave ever more behind."""
    print(f"\n{pipeline.title}; appends of 0.1% of the orders, each followed by a run")
    print(f"{'appends':>10}{'mean seconds':>14}{'slowest':>9}{'files':>8}{'MB':>9}  the last run's reuse")
    with bench.fresh_folder() as folder, bench.fresh_home(reuse=True) as home:

        def show(label: object, times: list[float], last: Run) -> None:
            files, megabytes = footprint(home)
            figures = f"{sum(times) / len(times):>14.3f}{max(times):>9.3f}{files:>8}{megabytes:>9.1f}"
            print(f"{label!s:>10}{figures}  {reused(last)}", flush=True)

        batches = more_orders(pipeline, folder, appends, 0.001)
        pipeline.load(home)
        run, times = pipeline.on_lakemill(home), []
        show(0, [run.cost.seconds], run)
        for count, batch in enumerate(batches, 1):
            append(bench, home, batch)
            run = pipeline.on_lakemill(home)
            times.append(run.cost.seconds)
            if count % REPORT_EVERY == 0 or count == appends:
                show(count, times, run)
                times.clear()
        full = rebuild(pipeline, home, run)
        show("--full", [full.cost.seconds], full)
        if not bench.alone:
            pipeline.on_peer(DUCKDB, run, batches)
