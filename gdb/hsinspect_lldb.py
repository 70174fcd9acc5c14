"""hsinspect's commands in lldb."""

import os
import re
import shlex
from typing import Any, Dict, List, Tuple

import lldb

from hsinspect_link import Debugger, Failure, Link, Message


def is_core(path: str) -> bool:
    if not os.path.isfile(path):
        return False
    with open(path, "rb") as file:
        header = file.read(18)
    return header[:4] == b"\x7fELF" and header[16:] == b"\4\0"


def status_of(pid: int, key: str) -> int:
    with open(f"/proc/{pid}/status", errors="replace") as status:
        return next((int(line.split()[1]) for line in status if line.startswith(f"{key}:")), 0)


def is_held_here(pid: int) -> bool:
    """Whether this machine's process of that id is traced by the lldb-server that this lldb started.

    The platform does not tell: it is still `host` after `gdb-remote`, when the id is another machine's.
    """
    try:
        return status_of(status_of(pid, "TracerPid"), "PPid") == os.getpid()
    except OSError:
        return False


class Lldb(Debugger):
    """lldb gives each command the things to act on and a place for its output."""

    context: Any = None
    result: Any = None
    known: Message = {}

    @property
    def process(self) -> Any:
        return self.context.GetProcess()

    def target(self) -> Message:
        process = self.process
        if not process.IsValid() or process.GetState() in (lldb.eStateExited, lldb.eStateDetached):
            raise Failure("there is no core and no process; load a core, attach, or run")
        identity = [process.GetUniqueID()]
        pid = process.GetProcessID()
        if self.known.get("identity") != identity:
            if process.GetPluginName() == "elf-core":
                self.known = {"identity": identity, "pid": pid, "cores": self.open_cores()}
            else:
                self.known = {"identity": identity, "pid": pid, "local": is_held_here(pid)}
        if "cores" in self.known:
            return self.known
        if process.GetState() == lldb.eStateRunning:
            raise Failure("the process is running; interrupt it first")
        return dict(self.known, stop=process.GetStopID(True))

    @staticmethod
    def open_cores() -> List[str]:
        """lldb does not say which file a core came from, but it has the file mapped."""
        with open("/proc/self/maps", errors="surrogateescape") as maps:
            paths = {line.split(None, 5)[-1].rstrip("\n") for line in maps}
        return sorted(path for path in paths if path.startswith("/") and is_core(path))

    def architecture(self) -> str:
        return str(self.context.GetTarget().GetTriple()).split("-")[0]

    def maps(self) -> str:
        regions, region, rows = self.process.GetMemoryRegions(), lldb.SBMemoryRegionInfo(), []
        starts: Dict[str, int] = {}
        for index in range(regions.GetSize()):
            regions.GetMemoryRegionAtIndex(index, region)
            start, name = region.GetRegionBase(), region.GetName() or ""
            # lldb gives no file offsets. Only where each file starts matters.
            offset = start - starts.setdefault(name, start)
            rows.append(
                f"{start:x}-{region.GetRegionEnd():x} {'r' if region.IsReadable() else '-'} {offset:x} 0 0 {name}"
            )
        return "\n".join(rows)

    def registers(self, names: List[str]) -> List[Tuple[int, List[int]]]:
        def values(frame: Any) -> List[int]:
            return [frame.FindRegister(name).GetValueAsUnsigned() for name in names]

        return [(thread.GetThreadID(), values(thread.GetFrameAtIndex(0))) for thread in self.process]

    def read(self, address: int, length: int) -> bytes:
        # A read may come back short without an error.
        data = b""
        while len(data) < length:
            part = self.process.ReadMemory(address + len(data), length - len(data), lldb.SBError())
            if not part:
                break
            data += part
        return data

    def evaluate(self, expression: str) -> int:
        value = self.context.GetFrame().EvaluateExpression(expression)
        error = value.GetError()
        number = value.GetValueAsUnsigned(error) if error.Success() else 0
        if error.Fail():
            raise Failure(re.sub(r"\s+", " ", str(error.GetCString())))
        return int(number)

    def write(self, text: str) -> None:
        self.result.Print(text)

    def is_interrupted(self) -> bool:
        return bool(self.context and self.context.GetTarget().GetDebugger().GetCommandInterpreter().WasInterrupted())


host = Lldb()
link = Link(host)


def command_class(command: Message) -> type:
    name, help_text = command["name"], str(command["help"])

    class Command:
        def __init__(self, _debugger: Any, _globals: Any) -> None:
            pass

        def get_short_help(self) -> str:
            return help_text.splitlines()[0]

        def get_long_help(self) -> str:
            return help_text

        def __call__(self, debugger: Any, arguments: str, context: Any, result: Any) -> None:
            host.context, host.result = context, result
            result.SetImmediateOutputFile(debugger.GetOutputFile())
            frame = {"tid": context.GetThread().GetThreadID(), "sp": context.GetFrame().GetSP()}
            try:
                link.run(name, arguments, frame if context.GetFrame().IsValid() else None)
            except Failure as error:
                result.SetError(f"hsinspect: {error}")

    return Command


def parsed_command_class(command: Message) -> type:
    """lldb asks a script for completions only from release 20, and only if it parses the options itself."""
    raw = command_class(command)

    class Command(raw):  # type: ignore[valid-type, misc]
        def __init__(self, debugger: Any, _globals: Any) -> None:
            self.debugger = debugger
            self.options: List[str] = []

        def get_args_definition(self) -> List[List[Message]]:
            return [[{"arg_type": lldb.eArgTypeValue, "repeat": "star"}]]

        def get_options_definition(self) -> Message:
            definitions = {}
            for number, option in enumerate(command["options"], 2):
                # Each must have a letter, and lldb hides one that cannot be printed.
                definition = {"short_option": chr(number), "help": option["help"], "required": False}
                if option["takes_value"]:
                    definition["value_type"] = lldb.eArgTypeValue
                definitions[option["name"]] = definition
            return definitions

        def option_parsing_started(self) -> None:
            self.options = []

        def set_option_value(self, _context: Any, name: str, value: str) -> bool:
            takes_value = any(option["name"] == name and option["takes_value"] for option in command["options"])
            self.options.append(f"--{name}={value or ''}" if takes_value else f"--{name}")
            return True

        def __call__(self, debugger: Any, words: Any, context: Any, result: Any) -> None:
            arguments = [words.GetItemAtIndex(index).GetStringValue(1 << 20) for index in range(words.GetSize())]
            if not command["takes_expression"]:
                arguments = [shlex.quote(word) for word in arguments]
            line = " ".join([*map(shlex.quote, self.options), "--", *arguments])
            if command["takes_expression"]:
                # lldb has taken the quotes out of the words. But only the words have aliases and backticks expanded.
                name, _, typed = (result.GetCommand() or "").strip().partition(" ")
                if f"hs-{command['name']}".startswith(name) and typed and "`" not in typed:
                    line = typed
            super().__call__(debugger, line, context, result)

        def handle_argument_completion(self, words: List[str], index: int, cursor: int) -> Message:
            host.context = lldb.SBExecutionContext(self.debugger.GetSelectedTarget().GetProcess())
            typed = [*words[:index], "".join(words[index : index + 1])[:cursor]]
            return {"values": link.complete(command["name"], " ".join(typed))}

    return Command


def lets_lldb_parse(command: Message) -> bool:
    """An expression needs the line as it was typed, which a parsed command can see only from release 21."""
    release = re.search(r"version (\d+)", lldb.SBDebugger.GetVersionString())
    return release is not None and int(release[1]) >= (21 if command["takes_expression"] else 20)


def __lldb_init_module(debugger: Any, _globals: Any) -> None:
    try:
        for command in link.commands():
            name = command["name"]
            make, option = (parsed_command_class, "-p") if lets_lldb_parse(command) else (command_class, "")
            globals()[f"Command_{name}"] = make(command)
            debugger.HandleCommand(f"command script add {option} -c {__name__}.Command_{name} hs-{name}")
    except Failure as error:
        print(f"hsinspect: {error}")
    finally:
        link.close()
