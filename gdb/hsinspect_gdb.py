"""hsinspect's commands, convenience functions and Java backtraces in gdb."""

import bisect
import contextlib
import itertools
import re
from collections.abc import Callable, Iterator
from typing import Any

import gdb
import gdb.unwinder
from gdb.FrameDecorator import FrameDecorator

from hsinspect_link import Debugger, Failure, Link, Message


def register(frame: Any, name: str) -> int:
    value = frame.read_register(name)
    return int(value) & ((1 << 8 * int(value.type.sizeof)) - 1)


def general_registers(frame: Any) -> dict[str, int]:
    values = {}
    for each in frame.architecture().registers("general"):
        with contextlib.suppress(gdb.error):
            values[each.name] = register(frame, each.name)
    return values


class Gdb(Debugger):
    def __init__(self) -> None:
        self.stop = 0
        self.known: Message | None = None
        events = gdb.events
        for event in (events.cont, events.exited, events.memory_changed, events.register_changed):
            event.connect(self.forget)
        for event in (events.new_objfile, events.clear_objfiles, events.inferior_call):  # type: ignore[assignment]
            event.connect(self.forget)

    def forget(self, _event: Any) -> None:
        self.stop += 1
        self.known = None

    def target(self) -> Message:
        inferior = gdb.selected_inferior()
        connection = inferior.connection
        if not connection or not inferior.pid:
            raise Failure("there is no core and no process; load a core, attach, or run")
        identity = [inferior.num, inferior.pid, connection.num]
        if not self.known or self.known["identity"] != identity:
            self.known = {"pid": inferior.pid, "local": connection.type == "native", "stop": self.stop}
            if connection.type == "core":
                path = re.search(r"core dump file:\s+`(.*)', file type", gdb.execute("info target", to_string=True))
                self.known = {"cores": [path and path[1]], "sysroot": gdb.parameter("sysroot")}
            self.known["identity"] = identity
        return self.known

    def architecture(self) -> str:
        return gdb.selected_inferior().architecture().name()

    def maps(self) -> str:
        row = r"0x(\w+) +0x(\w+) +0x\w+ +0x(\w+) +([-r][-w][-x][ps])? *(.*)"
        rows = re.findall(row, gdb.execute("info proc mappings", to_string=True))
        return "\n".join(f"{start}-{end} {mode or 'r'} {offset} 0 0 {path}" for start, end, offset, mode, path in rows)

    def registers(self, names: list[str]) -> list[tuple[int, list[int]]]:
        selected_thread, selected_frame = gdb.selected_thread(), gdb.selected_frame()
        threads = []
        try:
            for thread in reversed(gdb.selected_inferior().threads()):
                if thread.is_stopped():
                    thread.switch()
                    values = general_registers(gdb.newest_frame())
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

    def selected_frame(self) -> Message | None:
        if self.name not in ("bt", "locals"):
            return None
        return {"tid": gdb.selected_thread().ptid[1], "sp": register(gdb.selected_frame(), "sp")}

    def complete(self, text: str, word: str | None) -> Any:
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

        request = {"do": "call", "function": self.function}
        return for_user(lambda: link.ask(request | {"arguments": [plain(value) for value in arguments]}))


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
        self.code: list[list[int]] = []
        self.tables: dict[int, list[Message]] = {}

    def frame(self, pc: int, sp: int, pending: gdb.PendingFrame | None = None) -> Message | None:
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
                registers = general_registers(pending) if pending and "cores" not in target else {}
                self.tables[tid] = link.ask({"do": "frames", "sp": sp, "registers": registers})
        except Failure:
            return None
        frames = self.tables[tid]
        place = bisect.bisect_right(frames, sp, key=lambda frame: frame["caller"][1])
        return frames[place] if place < len(frames) else None


class FrameId:
    def __init__(self, sp: gdb.Value, pc: gdb.Value) -> None:
        self.sp, self.pc = sp, pc


class Unwinder(gdb.unwinder.Unwinder):
    def __call__(self, pending_frame: gdb.PendingFrame) -> gdb.UnwindInfo | None:
        pc, sp = pending_frame.read_register("pc"), pending_frame.read_register("sp")
        frame = backtraces.frame(int(pc), int(sp), pending_frame)
        if not frame:
            return None
        caller = [gdb.Value(value).cast(sp.type) for value in frame["caller"]]
        info = pending_frame.create_unwind_info(FrameId(caller[1], pc))
        for name, value in zip(frame["registers"], caller, strict=True):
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
        self.numbers: dict[str, int] = {}
        self.texts: list[str] = []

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
    def calls(base: FrameDecorator) -> list[FrameDecorator]:
        """An inlined method is listed with the number of the frame that it is in."""
        native = base.inferior_frame()
        frame = backtraces.frame(native.pc(), register(native, "sp"))
        return [JavaCall(base, call) for call in frame["calls"]] if frame else [base]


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
    if (objfile.filename or "").endswith("/libjvm.so"):
        gdb.unwinder.register_unwinder(objfile, Unwinder("hsinspect"), replace=True)
        objfile.frame_filters["hsinspect"] = FrameFilter()
        objfile.pretty_printers.append(arguments)
        gdb.invalidate_cached_frames()


install()
