"""Times hsinspect beside its peers, and prints Markdown tables. `scripts/bench` runs this.

Each time is the least of a few runs of the whole process, with a warm page cache and output thrown away.
"""

import contextlib
import os
import re
import resource
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "hsinspect"
BINARY = str(ROOT / "target/release/hsinspect")
CORES = str(len(os.sched_getaffinity(0)))
WORK = Path(tempfile.mkdtemp(dir=ROOT / "target"))
QUIET = subprocess.DEVNULL

Words = Sequence[str | Path]


def jdk(release: int) -> Path:
    return CACHE / "jdk" / str(release)


def system_jdk() -> Path:
    """jhsdb fails on conda-forge's builds, so it is timed on the system's."""
    return Path(os.path.realpath(shutil.which("jhsdb") or sys.exit("install a JDK that has jhsdb"))).parent.parent


def seconds(command: Words, runs: int = 5, before: Callable[[], object] = lambda: None) -> float:
    times = []
    for _ in range(runs):
        before()
        start = time.perf_counter()
        subprocess.run(command, stdout=QUIET, stderr=QUIET, check=True, cwd=WORK)
        times.append(time.perf_counter() - start)
    return min(times)


def private_megabytes(command: Words) -> float:
    """The most anonymous memory that a run was seen to hold. Mapped files are the page cache's."""
    peak = 0
    with subprocess.Popen(command, stdout=QUIET, stderr=QUIET, cwd=WORK) as process:
        while process.poll() is None:
            with contextlib.suppress(OSError, TypeError):
                found = re.search(r"RssAnon:\s+(\d+)", Path(f"/proc/{process.pid}/status").read_text())
                peak = max(peak, int(found[1]) if found else 0)
            time.sleep(0.001)
    return peak / 1024


def pause(command: Words) -> float:
    def once() -> float:
        clear()
        said = subprocess.run(command, stdout=QUIET, stderr=subprocess.PIPE, text=True, check=True, cwd=WORK).stderr
        return float(re.findall(r"paused for ([\d.]+) ms", said)[0]) / 1000

    return min(once() for _ in range(3))


def traced_for(pid: str, command: Words) -> float:
    """How long a command holds a process under ptrace."""
    moments = []
    with subprocess.Popen(command, stdout=QUIET, stderr=QUIET) as process:
        while process.poll() is None:
            if "TracerPid:\t0\n" not in Path(f"/proc/{pid}/status").read_text():
                moments.append(time.perf_counter())
            time.sleep(0.002)
    return moments[-1] - moments[0]


def heading(title: str) -> None:
    print(f"\n### {title}\n\n| Job | Seconds | Private MB | Peer | Its seconds | Ratio |\n|---|--:|--:|---|--:|--:|")


def row(job: str, ours: float, memory: float | None = None, peer: tuple[str, float] | None = None) -> None:
    theirs = f"{peer[0]} | {peer[1]:.3f} | {peer[1] / ours:.1f}" if peer else " | | "
    print(f"| {job} | {ours:.4f} | {'' if memory is None else round(memory)} | {theirs} |", flush=True)


def measure(target: str, line: str, peer: tuple[str, float] | None = None, runs: int = 5, label: str = "") -> float:
    command = [BINARY, target, *shlex.split(line)]
    ours = seconds(command, runs, clear)
    clear()
    row(f"`{line}`{label}", ours, private_megabytes(command), peer)
    return ours


def clear() -> None:
    for file in WORK.glob("out*"):
        file.unlink()


class Jvm:
    def __init__(self, home: Path, arguments: str) -> None:
        self.home = home
        command: Words = [home / "bin/java", "-cp", WORK / "classes", *arguments.split()]
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=QUIET, cwd=WORK)
        assert self.process.stdout and b"ready\n" in iter(self.process.stdout.readline, b"")
        self.pid = str(self.process.pid)

    def jcmd(self, line: str, runs: int = 5) -> tuple[str, float]:
        return f"`jcmd {line}`", seconds([self.home / "bin/jcmd", self.pid, *line.split()], runs, clear)

    def core(self) -> str:
        """Ends the JVM. The core is the kernel's where the system allows, and otherwise gcore's."""
        if Path("/proc/sys/kernel/core_pattern").read_text().strip() == "core":
            self.process.send_signal(6)
            self.process.wait()
        if not list(WORK.glob("core*")):
            subprocess.run(["gcore", self.pid], stdout=QUIET, stderr=QUIET, check=True, cwd=WORK)
        os.sync()
        return str(next(WORK.glob("core*")))


@contextlib.contextmanager
def running(home: Path, arguments: str) -> Iterator[Jvm]:
    jvm = Jvm(home, arguments)
    try:
        yield jvm
    finally:
        jvm.process.kill()
        jvm.process.wait()
        for file in [*WORK.glob("core*"), *WORK.glob("out*"), *WORK.glob("*.hprof*")]:
            file.unlink()


def in_gdb(core: str, home: Path, command: str, repeats: int = 1, setup: str = "hs-info") -> float:
    """The time of a command in a gdb that has loaded the core and run `setup`. For backtraces, of 1000 frames."""
    (WORK / "shim.py").write_bytes(subprocess.check_output([BINARY, "gdb-init"]))
    run = f"[gdb.execute({command!r}, to_string={'bt' in command}) for _ in range({repeats})]"
    said = "print('took', time.perf_counter() - t, str(out[0]).count('\\n#'), file=sys.stderr)"
    timed = f"python import sys, time; t = time.perf_counter(); out = {run}; {said}"
    arguments: Words = ["-nx", "-batch", "-x", WORK / "shim.py", home / "bin/java", core, "-ex", setup, "-ex", timed]
    output = subprocess.run(["gdb", *arguments], stdout=QUIET, stderr=subprocess.PIPE, text=True, check=True).stderr
    took, frames = re.findall(r"took (\S+) (\d+)", output)[0]
    return float(took) / (int(frames) / 1000 or repeats)


def in_lldb(core: str, home: Path, commands: Sequence[str]) -> list[float]:
    (WORK / "shim.py").write_bytes(subprocess.check_output([BINARY, "lldb-init"]))
    run = "lldb.debugger.GetCommandInterpreter().HandleCommand({!r}, lldb.SBCommandReturnObject())"
    timed = f"script import time; t = time.perf_counter(); {run}; print('took', time.perf_counter() - t)"
    lines = [f"command script import {WORK}/shim.py", "hs-info", *map(timed.format, commands)]
    arguments: Words = ["-x", "-b", home / "bin/java", "-c", core, *(word for line in lines for word in ("-o", line))]
    modules = ":".join(map(str, Path("/usr/lib").glob("llvm-*/lib/python3*/dist-packages")))
    output = subprocess.check_output(
        ["lldb", *arguments], stderr=QUIET, text=True, env={"PATH": "/usr/bin:/bin", "PYTHONPATH": modules}
    )
    return [float(took) for took in re.findall(r"took (\S+)", output)]


def strings() -> None:
    heading("A million interned strings (JDK 21, G1)")
    with running(jdk(21), "-Xmx1g -XX:+UseG1GC Interned 1000000") as jvm:
        time.sleep(2)
        peer = jvm.jcmd("VM.stringtable -verbose", 3)
        measure(jvm.pid, "strings", peer, label=", live")
        core = jvm.core()
        for line in ("strings", "strings --json", "strings --grep 77777", "symbols"):
            measure(core, line, peer if line != "symbols" else None, 10)
        measure(core, "strings --stats")
        row("`hs-strings` in gdb", min(in_gdb(core, jvm.home, "hs-strings") for _ in range(2)))


def threads() -> None:
    heading("Threads (the system's JDK)")
    home = system_jdk()
    jhsdb = home / "bin/jhsdb"
    with running(home, "-Xmx2g Stacks 100") as jvm:
        peer = "`jhsdb jstack`: its pause", traced_for(jvm.pid, [jhsdb, "jstack", "--pid", jvm.pid])
        row("`threads`, live, 100 threads: the pause", pause([BINARY, jvm.pid, "threads"]), None, peer)
        core = jvm.core()
        where: Words = ["--exe", home / "bin/java", "--core", core]
        flags = "`jhsdb jinfo --flags`", seconds([jhsdb, "jinfo", "--flags", *where], 3)
        measure(core, "info", flags, 20)
        measure(core, "header Stacks.FIRST", flags, 20)
        measure(core, "threads", ("`jhsdb jstack`", seconds([jhsdb, "jstack", *where], 3)), 20)
        for line in ("threads --locals", "threads --native", "locks", "hangs", "summary"):
            measure(core, line)
        address = subprocess.check_output([BINARY, core, "header", "Stacks.FIRST"], text=True).split(":")[0]
        row("`hs-header` in gdb", in_gdb(core, home, f"hs-header {address}", 200))
    with running(home, "-Xmx2g Stacks 200") as jvm:
        core = jvm.core()
        times = [in_gdb(core, home, "thread apply all bt", setup=f"set hs-backtraces {it}") for it in ("on", "off")]
        row("`thread apply all bt` in gdb, per 1000 frames", times[0], None, ("native frames, shim off", times[1]))
    for count in (500, 10_000):
        with running(home, f"-Xmx2g Stacks {count}") as jvm:
            core = jvm.core()
            for line in ("threads", "hangs"):
                measure(core, line, label=f", {count} threads")
    for count in (100_000, 1_000_000):
        with running(jdk(25), f"-Xmx6g Virtuals {count}") as jvm:
            peer = jvm.jcmd("Thread.dump_to_file out.txt", 2)
            measure(jvm.core(), "threads", peer, runs=2, label=f", {count} virtual threads (JDK 25)")


def heap() -> None:
    heading("33 million objects in 1.1 GB (JDK 25, G1)")
    with running(jdk(25), "-Xmx3g -XX:+UseG1GC Service 33 10") as jvm:
        row("`histo`, live: the pause", pause([BINARY, jvm.pid, "histo"]), None, jvm.jcmd("GC.class_histogram -all"))
        dump = jvm.jcmd(f"GC.heap_dump -all -parallel={CORES} out.hprof", 3)
        gcore = "`gcore`", seconds(["gcore", "-o", "out", jvm.pid], 1)
        sizes = [next(WORK.glob("out*")).stat().st_size]
        measure(jvm.pid, "snapshot out", gcore, 3, ", live")
        sizes.append((WORK / "out").stat().st_size)
        row(
            f"its size against gcore's: {sizes[1] >> 20} and {sizes[0] >> 20} MB; `leaks`, live: the pause",
            pause([BINARY, jvm.pid, "leaks"]),
        )
        core = jvm.core()
        for line in (
            "histo",
            "histo --by age",
            "headers",
            "find customer-7777@",
            "objects Service$Product",
            "header Service.CUSTOMERS",
        ):
            measure(core, line)
        row("`hs-histo` in gdb", in_gdb(core, jvm.home, "hs-histo", 3))
        measure(core, "hprof out.hprof", dump, 3)
        measure(core, "leaks --memory 100M", runs=1)
        for line in (
            "retained",
            "duplicates",
            "exceptions",
            "memory --holders",
            "refs Service.CUSTOMERS",
            "check",
            "summary",
            "report out.html",
        ):
            measure(core, line, runs=1)


def graphs() -> None:
    """The peer's time depends much on a heap's shape, so there are two."""
    analyzer = CACHE / "tools/bin/hprof-analyzer"
    for program, table in (("Service 33 10", "Service$Order"), ("Sessions 2.5", "Sessions$Session")):
        heading(f"The graph of 33 million objects: `{program}` (JDK 25, G1)")
        with running(jdk(25), f"-Xmx3g -XX:+UseG1GC {program}") as jvm:
            histogram = jvm.jcmd(f"GC.class_histogram -all -parallel={CORES}")
            subprocess.run(
                [jvm.home / "bin/jcmd", jvm.pid, "GC.heap_dump", "-all", "own.hprof"], stdout=QUIET, check=True
            )
            core = jvm.core()
            measure(core, "histo", histogram, 10)
            slurp = "`hprof-slurp`", seconds([CACHE / "tools/bin/hprof-slurp", "own.hprof"], 3)
            measure("own.hprof", "histo", slurp, label=", HPROF")
            analysis = query = None
            if analyzer.exists():
                analysis = "`hprof-analyzer`", seconds([analyzer, "own.hprof", "out.html"], 2, clear)
            measure(core, "leaks", analysis, 3)
            measure("own.hprof", "leaks", analysis, 3, ", HPROF")
            if table == "Sessions$Session":
                if analyzer.exists():
                    grouping = f"SELECT s.tenant, COUNT(*) FROM {table} s GROUP BY s.tenant"
                    query = "`hprof-analyzer query`", seconds([analyzer, "query", "own.hprof", "--query", grouping], 2)
                measure(core, f"""sql 'select tenant, count(*) from "{table}" group by 1'""", query, 3)
            for line in ("histo --live", "retained --by class", f"path --class {table}", "waste"):
                measure(core, line, runs=2)


def native() -> None:
    heading("Direct buffers of 64 bytes (JDK 25, G1)")
    for millions in (1, 10):
        with running(jdk(25), f"-Xmx4g -XX:+UseG1GC Native {61 * millions} 64") as jvm:
            core = jvm.core()
            for line in ("memory", "memory --holders", "leaks"):
                measure(core, line, runs=1, label=f", {millions} million")


def collectors() -> None:
    heading("`histo` on other heaps of 33 million objects (JDK 25)")
    for label, flags, classes in (
        ("Parallel", "-XX:+UseParallelGC", 10),
        ("G1, 20,000 classes", "-XX:+UseG1GC", 20_000),
    ):
        with running(jdk(25), f"-Xmx3g {flags} Service 33 {classes}") as jvm:
            peer = jvm.jcmd(f"GC.class_histogram -all -parallel={CORES}")
            measure(jvm.core(), "histo", peer, 10, f", {label}")
    for collector in ("Shenandoah", "Z"):
        with running(jdk(25), f"-Xmx4g -XX:+Use{collector}GC Service 33 10") as jvm:
            peer = jvm.jcmd(f"GC.class_histogram -all -parallel={CORES}", 3)
            measure(jvm.pid, "histo", peer, 3, f", {collector}, live")


# Every command that needs no object of a particular program.
LINES = """info; flags; properties; strings; strings --stats; symbols; header java.lang.System.out; classes; universe
histo; histo --live; headers; hashes; objects java.lang.Thread; find order-77; threads; threads --native; locks; crash
refs java.lang.System.out; path java.lang.System.out; retained; leaks; duplicates; check; summary
hangs; exceptions; events; counters; memory; memory --holders; loaders; waste; retained --by class
hprof out.hprof; snapshot out; report out.html""".replace("\n", "; ").split("; ")


def matrix(title: str, columns: dict[str, list[float]], lines: Sequence[str]) -> None:
    print(f"\n### {title}\n\n| Milliseconds | {' | '.join(columns)} |\n|---|{'--:|' * len(columns)}")
    for line, *times in zip(lines, *columns.values(), strict=True):
        print(f"| `{line}` | {' | '.join(f'{1000 * each:.0f}' for each in times)} |", flush=True)


def shapes() -> None:
    columns = {}
    for label, arguments in {
        "Tiny JVM": "Hello",
        "H2 server": f"-cp {WORK}/classes:/usr/share/java/h2.jar -Dh2.bindAddress=127.0.0.1 Server",
        "600 MB in two arrays": "Shapes arrays",
        "List of 10 million": "Shapes list",
        "50,000 classes": "Service 1 50000",
    }.items():
        with running(jdk(21), f"-Xmx2g -XX:+UseG1GC {arguments}") as jvm:
            subprocess.run([BINARY, jvm.pid, "snapshot", "core"], stdout=QUIET, stderr=QUIET, check=True, cwd=WORK)
            columns[label] = [seconds([BINARY, "core", *line.split()], 1, clear) for line in LINES]
    matrix("Every command, on snapshots of other shapes (JDK 21, G1)", columns, LINES)


def pauses() -> None:
    lines = [
        *LINES,
        "inspect java.lang.System.out",
        "layout java.lang.String",
        "mem java.lang.System.out",
        "whatis java.lang.System.out",
        "stack main",
        "deadlocks",
        "objects java.lang.String --fields --json",
    ]
    columns = {}
    for label, arguments in {
        "33 million objects": "Service 33 10",
        "A million interned strings": "Interned 1000000",
        "700 MB of direct buffers": "Native 700 16384",
    }.items():
        with running(jdk(25), f"-Xmx3g -XX:+UseG1GC {arguments}") as jvm:
            columns[label] = [pause([BINARY, jvm.pid, *line.split()]) for line in lines]
    matrix("The pause of every command (JDK 25, G1)", columns, lines)


def interfaces() -> None:
    lines = ["info", "strings", "histo", "find order-77", "threads", "leaks"]
    with running(jdk(21), "-Xmx1g -XX:+UseG1GC Service 3 10") as jvm:

        def each(command: Callable[[str], Words]) -> list[float]:
            return [seconds(command(line), 2) for line in lines]

        columns = {"Live": each(lambda line: [BINARY, jvm.pid, *line.split()])}
        core = jvm.core()
        subprocess.run(["zstd", "-q", core, "-o", WORK / "out.zst"], check=True)
        columns["Core"] = each(lambda line: [BINARY, core, *line.split()])
        columns["JSON"] = each(lambda line: [BINARY, core, *line.split(), "--json"])
        columns["zstd core"] = each(lambda line: [BINARY, "out.zst", *line.split()])
        subprocess.run([BINARY, core, "snapshot", "out-s.zst"], stdout=QUIET, check=True, cwd=WORK)
        columns["zstd snapshot"] = each(lambda line: [BINARY, "out-s.zst", *line.split()])
        columns["Shell"] = each(lambda line: ["sh", "-c", f'echo {line} | "$0" "$1" shell', BINARY, core])
        columns["gdb"] = [in_gdb(core, jvm.home, f"hs-{line}") for line in lines]
        columns["lldb"] = in_lldb(core, jvm.home, [f"hs-{line}" for line in lines])
    matrix("Each interface, on 3 million objects (JDK 21, G1)", columns, lines)


def large() -> None:
    heading("300 million objects in 10 GB (JDK 25, Parallel)")
    with running(jdk(25), "-Xms13g -Xmx13g -Xmn1g -XX:+UseParallelGC -XX:+DisableExplicitGC Service 300 10") as jvm:
        core = jvm.core()
        measure(core, "histo")
        measure(core, "leaks", runs=1)

        def forget() -> None:
            with open(core, "rb") as file:
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)

        disk = "`cat` of the core, cold", seconds(["cat", core], 1, forget)
        row("`histo`, cold cache", seconds([BINARY, core, "histo"], 1, forget), None, disk)


def main() -> None:
    everything = (strings, threads, heap, graphs, native, collectors, shapes, pauses, interfaces, large)
    suites = {suite.__name__: suite for suite in everything}
    resource.setrlimit(resource.RLIMIT_CORE, (resource.getrlimit(resource.RLIMIT_CORE)[1],) * 2)
    try:
        programs, classes = ROOT / "corpora/programs", WORK / "classes"
        classes.mkdir()
        for release, folder in ((8, programs), (21, programs / "jdk21")):
            javac: Words = [jdk(release) / "bin/javac", "-g", "-encoding", "UTF-8", "-cp", classes, "-d", classes]
            subprocess.run([*javac, *folder.glob("*.java")], check=True, stderr=QUIET)
        for name in sys.argv[1:] or suites:
            suites[name]()
    finally:
        shutil.rmtree(WORK)


if __name__ == "__main__":
    main()
