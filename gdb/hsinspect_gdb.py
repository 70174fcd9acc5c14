"""hsinspect's commands, convenience functions and Java backtraces in gdb."""

import bisect
import collections
import contextlib
import functools
import itertools
import re
import tempfile
from typing import Any, Callable, Dict, Iterator, List, Optional, Tuple

import gdb
import gdb.unwinder
from gdb.FrameDecorator import FrameDecorator

from hsinspect_link import Debugger, Failure, Link, Message

# An older gdb aborts when an unwinder reads a register of the frame above an inlined C function.
OLDEST_THAT_UNWINDS = 10


def register(frame: Any, name: str) -> int:
    value = frame.read_register(name)
    return int(value) & ((1 << 8 * int(value.type.sizeof)) - 1)


def readable_registers(frame: Any, names: List[str]) -> Dict[str, int]:
    values = {}
    for name in names:
        with contextlib.suppress(gdb.error, ValueError):
            values[name] = register(frame, name)
    return values


def output_of(command: str) -> str:
    return gdb.execute(command, to_string=True)


class Gdb(Debugger):
    def __init__(self) -> None:
        self.stop = 0
        # Two cores of one process have the same pid. gdb lets go of the first before it opens the second.
        self.exits: Dict[int, int] = collections.Counter()
        self.known: Message = {}
        for name in ("cont", "memory_changed", "register_changed", "new_objfile", "clear_objfiles", "inferior_call"):
            getattr(gdb.events, name).connect(self.on_change)
        gdb.events.exited.connect(self.on_exit)

    def on_change(self, _event: Any) -> None:
        self.stop += 1
        self.known = dict(self.known, stop=self.stop) if "stop" in self.known else {}

    def on_exit(self, event: Any) -> None:
        self.exits[event.inferior.num] += 1

    def target(self) -> Message:
        inferior = gdb.selected_inferior()
        if not inferior.pid:
            raise Failure("there is no core and no process; load a core, attach, or run")
        identity = [inferior.num, inferior.pid, self.exits[inferior.num]]
        if self.known.get("identity") != identity:
            layers = output_of("info target")
            core = re.search(r"core dump file:\s+`(.*)',\s+file type", layers)
            if core:
                self.known = {"identity": identity, "cores": [core[1]], "sysroot": gdb.parameter("sysroot")}
            else:
                is_local = "Native process:" in layers.splitlines()
                self.known = {"identity": identity, "pid": inferior.pid, "local": is_local, "stop": self.stop}
        return self.known

    def architecture(self) -> str:
        inferior = gdb.selected_inferior()
        # RHEL 8's gdb 8.2 knows only a frame's.
        owner = inferior if hasattr(inferior, "architecture") else gdb.newest_frame()
        return owner.architecture().name()

    def maps(self) -> str:
        """The kernel's own file: `info proc mappings` changes its form, and has no permissions before gdb 12."""
        target = self.target()
        path = f"/proc/{target['pid']}/maps"
        with tempfile.NamedTemporaryFile() as copy:
            if not target["local"]:
                gdb.execute(f'remote get {path} "{copy.name}"')
                path = copy.name
            with open(path, encoding="utf-8", errors="replace") as maps:
                return maps.read()

    def registers(self, names: List[str]) -> List[Tuple[int, List[int]]]:
        selected_thread, selected_frame = gdb.selected_thread(), gdb.selected_frame()
        threads = []
        try:
            for thread in reversed(gdb.selected_inferior().threads()):
                if thread.is_stopped():
                    thread.switch()
                    values = readable_registers(gdb.newest_frame(), names)
                    threads.append((thread.ptid[1], [values.get(name, 0) for name in names]))
        finally:
            selected_thread.switch()
            selected_frame.select()
        return threads

    def read(self, address: int, length: int) -> bytes:
        try:
            return bytes(gdb.selected_inferior().read_memory(address, length))
        except gdb.MemoryError:
            # Halving finds how much of it there is.
            half = length // 2
            first = self.read(address, half) if half else b""
            return first + self.read(address + half, length - half) if half and len(first) == half else first

    def evaluate(self, expression: str) -> int:
        value = gdb.parse_and_eval(expression)
        return int(value) & ((1 << 8 * value.type.sizeof) - 1)

    def write(self, text: str) -> None:
        gdb.write(text)


def for_user(action: Callable[[], Any]) -> Any:
    """Runs an action so that an error is one line."""
    try:
        return action()
    except (Failure, gdb.error) as error:
        raise gdb.GdbError(f"hsinspect: {error}") from None


class Command(gdb.Command):
    def __init__(self, name: str, help_text: str) -> None:
        self.__doc__ = help_text
        self.name = name
        super().__init__(f"hs-{name}", gdb.COMMAND_DATA)

    def invoke(self, argument: str, from_tty: bool) -> None:
        self.dont_repeat()
        for_user(lambda: link.run(self.name, argument, self.selected_frame()))

    def selected_frame(self) -> Optional[Message]:
        if self.name not in ("bt", "locals"):
            return None
        return {"tid": gdb.selected_thread().ptid[1], "sp": register(gdb.selected_frame(), "sp")}

    def complete(self, text: str, word: Optional[str]) -> Any:
        # gdb replaces only the part after its own last separator.
        kept = len(text.rsplit(" ", 1)[-1]) - len(word or "")
        return [each[kept:] for each in link.complete(self.name, text)]


class Function(gdb.Function):
    def __init__(self, name: str, help_text: str) -> None:
        self.__doc__ = help_text
        self.function = name
        super().__init__(f"hs_{name}")

    def invoke(self, *arguments: gdb.Value) -> Any:
        def plain(value: gdb.Value) -> str:
            is_text = value.type.strip_typedefs().code == gdb.TYPE_CODE_ARRAY
            return value.string() if is_text else hex(int(value) & ((1 << 8 * value.type.sizeof) - 1))

        def call() -> Any:
            return link.ask({"do": "call", "function": self.function, "arguments": list(map(plain, arguments))})

        return for_user(call)


class Enabled(gdb.Parameter):
    """Whether gdb's own backtraces go through Java frames and name them."""

    set_doc = "Set whether backtraces show Java frames."
    show_doc = "Show whether backtraces show Java frames."

    def __init__(self) -> None:
        super().__init__("hs-backtraces", gdb.COMMAND_STACK, gdb.PARAM_BOOLEAN)
        self.value = True

    def get_set_string(self) -> str:
        gdb.invalidate_cached_frames()
        return ""


class Backtraces:
    """The child's table of each thread's generated frames, kept until the process runs."""

    def __init__(self) -> None:
        self.enabled = Enabled()
        self.target: Message = {}
        self.code: List[List[int]] = []
        self.tables: Dict[int, List[Message]] = {}
        self.caller_sps: Dict[int, List[int]] = {}

    def frame(self, pc: int, sp: int, pending: Optional["gdb.PendingFrame"] = None) -> Optional[Message]:
        """The generated frame that gdb sees at this pc and sp."""
        if not self.enabled.value:
            return None
        try:
            target = link.debugger.target()
            if target is not self.target:
                is_same_process = target["identity"] == self.target.get("identity")
                self.target, self.tables, self.code = target, {}, self.code if is_same_process else []
                self.code = self.code or link.ask({"do": "code"})
            if not any(start <= pc < end for start, end in self.code):
                return None
            tid = gdb.selected_thread().ptid[1]
            if tid not in self.tables:
                self.tables[tid] = []
                self.caller_sps[tid] = []
                registers = {}
                if pending and "cores" not in target:
                    registers = readable_registers(pending, link.ask({"do": "registers"}))
                self.tables[tid] = link.ask({"do": "frames", "sp": sp, "registers": registers})
                self.caller_sps[tid] = [frame["caller"][1] for frame in self.tables[tid]]
        except Failure:
            return None
        frames = self.tables[tid]
        place = bisect.bisect_right(self.caller_sps[tid], sp)
        return frames[place] if place < len(frames) else None


class FrameId:
    def __init__(self, sp: gdb.Value, pc: gdb.Value) -> None:
        self.sp, self.pc = sp, pc


class Unwinder(gdb.unwinder.Unwinder):
    def __call__(self, pending_frame: "gdb.PendingFrame") -> Optional["gdb.UnwindInfo"]:
        pc, sp = pending_frame.read_register("pc"), pending_frame.read_register("sp")
        frame = backtraces.frame(int(pc), int(sp), pending_frame)
        if not frame:
            return None
        caller = [gdb.Value(value).cast(sp.type) for value in frame["caller"]]
        info = pending_frame.create_unwind_info(FrameId(caller[1], pc))
        for name, value in zip(frame["registers"], caller):
            info.add_saved_register(name, value)
        return info


class Argument:
    def __init__(self, name: str, shown: str) -> None:
        self.name, self.shown = name, shown

    def symbol(self) -> str:
        return self.name

    def value(self) -> Any:
        return arguments.value_for(self.shown)


class Arguments:
    """gdb prints a string argument as `...`, so each is a number of a type that this prints as the text."""

    name, enabled = "hsinspect", True
    MARK = 0x4853_4152 << 32

    def __init__(self) -> None:
        self.numbers: Dict[str, int] = {}
        self.texts: List[str] = []

    def value_for(self, text: str) -> gdb.Value:
        if text not in self.numbers:
            self.numbers[text] = self.MARK + len(self.texts)
            self.texts.append(text)
        return gdb.Value(self.numbers[text])

    def __call__(self, value: gdb.Value) -> Any:
        is_ours = value.type.code == gdb.TYPE_CODE_INT and value.type.sizeof == 8 and value.address is None
        if not is_ours or value.is_optimized_out or not 0 <= int(value) - self.MARK < len(self.texts):
            return None
        return type("Printer", (), {"to_string": lambda _: self.texts[int(value) - self.MARK]})()


class JavaCall(FrameDecorator):
    def __init__(self, base: FrameDecorator, call: Message) -> None:
        super().__init__(base)
        self.call = call

    def function(self) -> Any:
        return self.call["function"]

    def filename(self) -> Any:
        return self.call["file"]

    def line(self) -> Any:
        return self.call["line"]

    def frame_args(self) -> Any:
        return [Argument(*each) for each in self.call["arguments"]]

    def frame_locals(self) -> Any:
        return [Argument(*each) for each in self.call["locals"]]


class FrameFilter:
    name, priority = "hsinspect", 100

    @property
    def enabled(self) -> bool:
        return bool(backtraces.enabled.value)

    @enabled.setter
    def enabled(self, value: bool) -> None:
        backtraces.enabled.value = value

    def filter(self, iterator: Iterator[Any]) -> Iterator[FrameDecorator]:
        return itertools.chain.from_iterable(map(self.calls, iterator))

    @staticmethod
    def calls(base: FrameDecorator) -> List[FrameDecorator]:
        """An inlined method is listed with the number of the frame that it is in."""
        native = base.inferior_frame()
        frame = backtraces.frame(native.pc(), register(native, "sp"))
        return [JavaCall(base, call) for call in frame["calls"]] if frame else [base]


def level_of(frame: gdb.Frame) -> int:
    level = 0
    newer = frame.newer()
    while newer:
        level += 1
        newer = newer.newer()
    return level


def selected_java_frame() -> str:
    """The lines that `bt` has for the selected frame, or none if it is native."""
    native = gdb.selected_frame()
    frame = backtraces.frame(native.pc(), register(native, "sp"))
    if not frame:
        return ""
    digits = 2 * native.read_register("pc").type.sizeof
    start = f"#{level_of(native):<2} 0x{native.pc():0{digits}x}"
    lines = []
    for call in frame["calls"]:
        values = ", ".join(f"{name}={shown}" for name, shown in call["arguments"])
        place = f" at {call['file']}" if call["file"] else ""
        if place and call["line"] is not None:
            place += f":{call['line']}"
        lines.append(f"{start} in {call['function']} ({values}){place}\n")
    return "".join(lines)


class NameFrame(gdb.Command):
    """The selected frame's Java method, arguments and line. It prints nothing for a native frame."""

    def __init__(self) -> None:
        super().__init__("hs-frame", gdb.COMMAND_STACK)

    def invoke(self, argument: str, from_tty: bool) -> None:
        gdb.write(for_user(selected_java_frame))


class Move(gdb.Command):
    """Stands in for a command that selects a frame and prints it, since gdb uses frame filters only in `bt`."""

    def __init__(self, name: str, silent_command: str) -> None:
        self.__doc__ = output_of(f"help {name}").strip()
        self.silent_command = silent_command
        super().__init__(name, gdb.COMMAND_STACK)

    def invoke(self, argument: str, from_tty: bool) -> None:
        try:
            self.move(argument)
        except gdb.error as error:
            raise gdb.GdbError(str(error)) from None

    def move(self, argument: str) -> None:
        before = gdb.selected_frame() if gdb.selected_thread() else None
        gdb.execute(f"{self.silent_command} {argument}")
        level = level_of(gdb.selected_frame())
        # Only `select-frame` tells the TUI and an IDE of a move without printing it.
        if before:
            before.select()
        gdb.execute(f"select-frame {level}")
        java = selected_java_frame()
        if java:
            gdb.write(java)
        else:
            gdb.execute("frame")


class MoveTo(Move):
    """The alias `f`, which leaves `f apply` and the other subcommands to `frame`."""

    def move(self, argument: str) -> None:
        if argument[:1].isalpha():
            gdb.execute(f"frame {argument}")
        else:
            super().move(argument)


def add_to_hook(hook: str, command: str) -> None:
    """Keeps what the user already has in the hook."""
    # Asking for a hook that is not there is an error, and even one that is caught would end a `run` in progress.
    exists = hook in output_of(f"complete {hook}").splitlines()
    body = output_of(f"show user {hook}").partition("\n")[2] if exists else ""
    if command in body.split():
        return
    asks = gdb.parameter("confirm")
    gdb.execute("set confirm off")
    try:
        gdb.execute(f"define {hook}\n{command}\n{body}end")
    finally:
        gdb.execute(f"set confirm {'on' if asks else 'off'}")


@functools.lru_cache(maxsize=None)
def name_selected_frames() -> None:
    """Runs once. Replacing `frame` would lose `frame apply`, so it gets a hook, which prints below its own line."""
    Move("up", "up-silently")
    Move("down", "down-silently")
    MoveTo("f", "select-frame")
    NameFrame()
    add_to_hook("hookpost-frame", "hs-frame")
    for subcommand in ("level", "address"):
        add_to_hook(f"frame hookpost-{subcommand}", "hs-frame")


@functools.lru_cache(maxsize=None)
def say_that_gdb_cannot_unwind() -> None:
    """Runs once."""
    remedy = f"use hs-bt, or gdb {OLDEST_THAT_UNWINDS} or later"
    gdb.write(f"hsinspect: this gdb's own bt cannot unwind Java frames; {remedy}\n", gdb.STDERR)


FUNCTIONS = {
    "class": "$hs_class(OBJ): the name of an object's class.",
    "string": "$hs_string(OBJ): the text of a String.",
    "field": '$hs_field(OBJ, "NAME"): a field\'s value; for a reference, its address.',
    "oop": "$hs_oop(NARROW): the address that a compressed reference means.",
}

link = Link(Gdb())
backtraces = Backtraces()
arguments = Arguments()


def install() -> None:
    try:
        for command in link.commands():
            Command(command["name"], command["help"])
    except Failure as error:
        gdb.write(f"hsinspect: {error}\n", gdb.STDERR)
        return
    finally:
        link.close()
    for name, help_text in FUNCTIONS.items():
        Function(name, help_text)
    gdb.events.new_objfile.connect(lambda event: add_backtraces(event.new_objfile))
    for objfile in gdb.objfiles():
        add_backtraces(objfile)


def add_backtraces(objfile: gdb.Objfile) -> None:
    """These belong to libjvm, so that a program without a JVM is left alone."""
    if not (objfile.filename or "").endswith("/libjvm.so"):
        return
    if int(re.findall(r"(\d+)\.\d", gdb.VERSION)[0]) < OLDEST_THAT_UNWINDS:
        say_that_gdb_cannot_unwind()
        return
    gdb.unwinder.register_unwinder(objfile, Unwinder("hsinspect"), replace=True)
    objfile.frame_filters["hsinspect"] = FrameFilter()
    objfile.pretty_printers.append(arguments)
    name_selected_frames()
    # gdb runs a stop's breakpoint commands after any command, so the unwinder must not be the first to ask.
    with contextlib.suppress(Failure):
        link.debugger.target()
    gdb.invalidate_cached_frames()


install()
