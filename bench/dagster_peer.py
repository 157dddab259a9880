"""Runs a chain of trivial ops on Dagster's in-process executor, with its run storage on disk."""

import json
import sys
import time

from dagster import DagsterInstance, In, Nothing, OpDefinition, in_process_executor, job, op

folder, length = sys.argv[1], int(sys.argv[2])


def step(number: int) -> OpDefinition:
    # With no output, there is nothing for an I/O manager to store.
    @op(name=f"t{number}", ins={"before": In(Nothing)})
    def nothing() -> None:
        pass

    return nothing


@job(executor_def=in_process_executor)
def chain() -> None:
    last = step(0)()
    for number in range(1, length):
        last = step(number)(last)


with DagsterInstance.local_temp(folder, overrides={"telemetry": {"enabled": False}}) as instance:
    quiet = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}
    # The first run makes Dagster's databases and loads its modules, and is not held against it.
    chain.execute_in_process(run_config=quiet, instance=instance)
    started = time.perf_counter()
    result = chain.execute_in_process(run_config=quiet, instance=instance)
    seconds = time.perf_counter() - started
print(json.dumps({"seconds": seconds, "succeeded": len(result.get_step_success_events())}))
