"""Starts ipykernel, and passes code and outputs between it and `kernel.rs`. Its argument is the kernel's prelude."""

import json
import os
import queue
import re
import subprocess
import sys
import threading
from pathlib import Path
from typing import Any

SQL_PROMPT = "lakemill sql:"
END_OF_INPUT = "\x04"
TABLE = "application/vnd.lakemill.table+json"


def say(kind: str, value: Any) -> None:
    # Half of a surrogate pair is no text to the other side.
    sys.stdout.buffer.write(json.dumps({kind: value}, ensure_ascii=False).encode(errors="replace") + b"\n")
    sys.stdout.buffer.flush()


def without_colours(text: str) -> str:
    return re.sub(r"\x1b\[[\d;]*[A-Za-z]", "", text)


def output_of(data: dict[str, Any]) -> dict[str, Any]:
    if TABLE in data:
        return {"kind": "table", **data[TABLE]}
    if "image/png" in data:
        return {"kind": "png", "data": data["image/png"]}
    return {"kind": "text", "text": without_colours(data.get("text/plain", f"[{', '.join(data)}]")) + "\n"}


class Bridge:
    def __init__(self) -> None:
        from jupyter_client.kernelspec import KernelSpecManager
        from jupyter_client.manager import KernelManager

        # With no folders to look in, the kernel is this interpreter's own. Its sockets are files in a private folder.
        self.manager: Any = KernelManager(
            kernel_spec_manager=KernelSpecManager(kernel_dirs=[]),
            transport="ipc",
            ip=str(Path.cwd() / "kernel"),
            connection_file=str(Path.cwd() / "kernel.json"),
        )
        self.manager.start_kernel(stdout=subprocess.DEVNULL, extra_arguments=["--HistoryManager.enabled=False"])
        self.requests: queue.Queue[dict[str, Any]] = queue.Queue()
        threading.Thread(target=self.listen, daemon=True).start()
        self.client = self.manager.client()
        self.client.start_channels()
        self.client.wait_for_ready(timeout=120)
        self.client.execute(sys.argv[1], silent=True)

    def listen(self) -> None:
        for line in sys.stdin.buffer:
            request = json.loads(line)
            if "interrupt" in request:
                self.manager.interrupt_kernel()
            else:
                self.requests.put(request)
        try:
            self.manager.shutdown_kernel(now=True)
        finally:
            os._exit(0)

    def answer_prompt(self) -> None:
        prompt = self.client.get_stdin_msg()["content"]["prompt"]
        if prompt.startswith(SQL_PROMPT):
            say("sql", prompt.removeprefix(SQL_PROMPT))
            self.client.input(self.requests.get()["answer"])
        else:
            self.client.input(END_OF_INPUT)

    def execute(self, code: str, parameters: dict[str, str]) -> str | None:
        """The traceback, if it fails."""
        self.client.execute(f"parameters = {parameters!r}", silent=True)
        own, traceback = self.client.execute(code, allow_stdin=True, stop_on_error=False), None
        while self.manager.is_alive():
            if self.client.stdin_channel.msg_ready():
                self.answer_prompt()
            try:
                message = self.client.get_iopub_msg(timeout=0.01)
            except queue.Empty:
                continue
            match message["msg_type"], message["content"]:
                case _ if message["parent_header"].get("msg_id") != own:
                    pass
                case "stream", {"text": text}:
                    say("output", {"kind": "text", "text": without_colours(text)})
                case "display_data" | "execute_result", {"data": data}:
                    say("output", output_of(data))
                case "error", {"traceback": lines}:
                    traceback = without_colours("\n".join(lines))
                case "status", {"execution_state": "idle"}:
                    return traceback
        raise RuntimeError("the kernel has died; the next cell starts another")


def main() -> None:
    try:
        bridge = Bridge()
        while True:
            say("done", bridge.execute(**bridge.requests.get()))
    except ImportError as error:
        say("lost", f"{error}: install ipykernel for {sys.executable}, or set lakemill.python in lakemill.toml")
    except Exception as error:
        say("lost", f"Python: {error!r}")


main()
