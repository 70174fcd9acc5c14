"""What the gdb and lldb shims share: they run hsinspect as a child, and answer its questions about the target.

They know nothing of HotSpot. Each message is a line of JSON, and memory follows its line as raw bytes.
They run on the debugger's own Python, which is 3.6 on RHEL 8.
"""

import contextlib
import json
import os
import select
import shutil
import subprocess
from abc import ABC, abstractmethod
from typing import IO, Any, Dict, List, Optional, Tuple

# `hsinspect gdb-init` and `lldb-init` put their own path here.
WRITTEN_BY = "hsinspect"

Message = Dict[str, Any]


class Failure(Exception):
    """An error whose text is one line for the user."""


class Debugger(ABC):
    """What the child may ask of a debugger."""

    @abstractmethod
    def target(self) -> Message:
        """`identity`, and `cores`: paths; or `pid`, `local`, and `stop`, which changes whenever the process has run."""

    @abstractmethod
    def architecture(self) -> str: ...

    @abstractmethod
    def maps(self) -> str:
        """The process's mappings, in the form of /proc/PID/maps."""

    @abstractmethod
    def registers(self, names: List[str]) -> List[Tuple[int, List[int]]]:
        """For each thread, the kernel's id and the values of these registers at its newest frame."""

    @abstractmethod
    def read(self, address: int, length: int) -> bytes:
        """As many of the bytes as can be read."""

    @abstractmethod
    def evaluate(self, expression: str) -> int: ...

    @abstractmethod
    def write(self, text: str) -> None: ...

    def is_interrupted(self) -> bool:
        """Whether the user has pressed Ctrl-C, in a debugger that does not raise KeyboardInterrupt."""
        return False


class Link:
    """The child process. It is started when first needed, and again if it has died."""

    def __init__(self, debugger: Debugger) -> None:
        self.debugger = debugger
        self.child: Optional[subprocess.Popen[bytes]] = None

    def close(self) -> None:
        if self.child:
            with contextlib.suppress(OSError), self.child:
                self.child.kill()
        self.child = None

    def start(self) -> "subprocess.Popen[bytes]":
        if self.child and self.child.poll() is None:
            return self.child
        binary = WRITTEN_BY if os.path.isfile(WRITTEN_BY) else shutil.which("hsinspect")
        if not binary:
            raise Failure("hsinspect is not on PATH; install it, and install this shim again")
        # In a session of its own, it does not get the terminal's Ctrl-C.
        pipe = subprocess.PIPE
        self.child = subprocess.Popen([binary, "serve"], stdin=pipe, stdout=pipe, start_new_session=True)
        return self.child

    def ask(self, request: Message, needs_target: bool = True) -> Any:
        """Sends a request until the child has all that it needs to answer.

        Evaluating an expression or selecting a thread may lead the debugger back here, so the child is never left
        waiting for those: it names what it needs, and is asked again.
        """
        request["given"] = {}
        if needs_target:
            request["target"] = self.debugger.target()
        reply = self.exchange(request)
        while "need" in reply:
            provide = getattr(self.debugger, reply["need"])
            try:
                request["given"][reply["key"]] = {"Ok": provide(*reply["arguments"])}
            except Exception as error:
                request["given"][reply["key"]] = {"Err": str(error)}
            reply = self.exchange(request)
        if "error" in reply:
            raise Failure(reply["error"])
        return reply["result"]

    def exchange(self, request: Message) -> Message:
        try:
            return self.converse(self.start(), request)
        except BaseException as error:
            # The child is in the middle of something that nobody will finish.
            self.close()
            if isinstance(error, KeyboardInterrupt):
                raise Failure("interrupted") from None
            if isinstance(error, (OSError, ValueError)):
                raise Failure("hsinspect ended unexpectedly; the next command starts it again") from None
            raise

    def converse(self, child: "subprocess.Popen[bytes]", request: Message) -> Message:
        assert child.stdin and child.stdout
        outgoing, text = json.dumps(request).encode() + b"\n", b""
        while True:
            child.stdin.write(outgoing)
            child.stdin.flush()
            # The child makes the next text while this one is printed.
            if text:
                self.debugger.write(text.decode(errors="replace"))
            self.wait_for(child.stdout)
            message: Message = json.loads(child.stdout.readline())
            data = text = b""
            if "read" in message:
                data = self.debugger.read(*message["read"])
            elif "text" in message:
                text = child.stdout.read(message["text"])
            else:
                return message
            outgoing = b"%d\n%b" % (len(data), data)

    def wait_for(self, pipe: IO[bytes]) -> None:
        """Waits in short steps, since Python sees Ctrl-C only while it runs."""
        while not self.debugger.is_interrupted():
            if select.select([pipe], [], [], 0.1)[0]:
                return
        raise KeyboardInterrupt

    def commands(self) -> List[Message]:
        """Each command's `name`, `help`, `options` and `takes_expression`."""
        commands: List[Message] = self.ask({"do": "describe"}, needs_target=False)
        return commands

    def run(self, command: str, arguments: str, frame: Optional[Message] = None) -> None:
        self.ask({"do": "run", "command": command, "arguments": arguments, "frame": frame})

    def complete(self, command: str, arguments: str) -> List[str]:
        try:
            words: List[str] = self.ask({"do": "complete", "command": command, "arguments": arguments})
        except Failure:
            return []
        return words
