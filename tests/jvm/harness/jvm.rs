//! A running JVM that a test has started.

use super::{Outcome, Setup, Target};
use nix::sys::signal::{Signal, kill};
use nix::sys::wait::{Id, WaitPidFlag, waitid};
use nix::unistd::Pid;
use std::collections::HashMap;
use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::path::PathBuf;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::sync::Arc;
use tempfile::TempDir;

pub struct Jvm {
    pub setup: Setup,
    child: Child,
    stdout: BufReader<ChildStdout>,
    pub folder: Arc<TempDir>,
    pub facts: HashMap<String, String>,
}

/// Whether the kernel writes a core into the folder that a process runs in. If not, gcore does the job.
pub fn kernel_dumps_here() -> bool {
    let pattern = fs::read_to_string("/proc/sys/kernel/core_pattern").unwrap();
    let may_raise = Command::new("sh").args(["-c", "ulimit -c unlimited"]).output().unwrap().status.success();
    pattern.starts_with("core") && !pattern.contains('/') && may_raise
}

/// In a setup's flags, this stands for an AOT cache that is made for the program.
const UNTRAINED_CACHE: &str = "-XX:AOTCache";

/// Runs the program once to make an AOT cache, and gives the setup that must use it.
fn trained(setup: &Setup, folder: &Arc<TempDir>, program: &str) -> Setup {
    let jar = folder.path().join("app.jar").display().to_string();
    Outcome::of(setup.tool("jar").args(["cf", &jar, "-C"]).arg(setup.classes()).arg(".")).expect(0);
    let mut setup = setup.with(&["-cp", &jar]);
    setup.flags.retain(|flag| flag != UNTRAINED_CACHE);
    let mut training =
        Jvm::launch_in(folder.clone(), &setup.with(&["-XX:AOTCacheOutput=app.aot"]), &[], program);
    training.wait();
    drop(training.child.stdin.take());
    std::io::copy(&mut training.stdout, &mut std::io::sink()).unwrap();
    assert!(training.child.wait().unwrap().success());
    setup.with(&["-XX:AOTMode=on", "-XX:AOTCache=app.aot"])
}

impl Jvm {
    /// Starts a program of the corpus and waits until it is ready.
    pub fn start(setup: &Setup, program: &str) -> Self {
        let mut jvm = Self::launch(setup, &[], program);
        jvm.wait();
        jvm
    }

    /// Starts a program, with `wrapper` in front of the `java` command.
    pub fn launch(setup: &Setup, wrapper: &[&str], program: &str) -> Self {
        let folder = Arc::new(tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap());
        if setup.flags.iter().any(|flag| flag == UNTRAINED_CACHE) {
            return Self::launch_in(folder.clone(), &trained(setup, &folder, program), wrapper, program);
        }
        Self::launch_in(folder, setup, wrapper, program)
    }

    fn launch_in(folder: Arc<TempDir>, setup: &Setup, wrapper: &[&str], program: &str) -> Self {
        // Small reservations keep gcore's files small, and the limit of 8 GB caps any core.
        let small = ["-Xmx160m", "-XX:ReservedCodeCacheSize=48m", "-XX:CompressedClassSpaceSize=48m"];
        let unlock = ["-XX:+UnlockExperimentalVMOptions", "-XX:+UnlockDiagnosticVMOptions"];
        let mut child = Command::new("/bin/sh")
            .args(["-c", "ulimit -c 16777216 2>/dev/null; exec \"$@\"", "sh"])
            .args(wrapper)
            .arg(setup.home.join("bin/java"))
            .args(small.iter().take(if setup.jdk == 7 || setup.home.ends_with("java-17-openjdk-i386") {
                2
            } else {
                3
            }))
            .args(unlock)
            .arg("-cp")
            .arg(setup.classes())
            .args(&setup.flags)
            .args(program.split(' '))
            .env_clear()
            .envs([("MALLOC_ARENA_MAX", "2"), ("LC_ALL", "C.UTF-8"), ("PATH", "/usr/bin:/bin")])
            .current_dir(folder.path())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(fs::File::create(folder.path().join("stderr")).unwrap())
            .spawn()
            .unwrap();
        let stdout = BufReader::new(child.stdout.take().unwrap());
        Self { setup: setup.clone(), child, stdout, folder, facts: HashMap::new() }
    }

    pub fn wait(&mut self) {
        let mut other = String::new();
        for line in (&mut self.stdout).lines().map(Result::unwrap) {
            match line.strip_prefix("fact ").and_then(|fact| fact.split_once(' ')) {
                Some((name, value)) => _ = self.facts.insert(name.into(), value.into()),
                None if line == "ready" => return,
                None => other += &(line + "\n"),
            }
        }
        panic!("the JVM ended:\n{other}{}", fs::read_to_string(self.path("stderr")).unwrap());
    }

    pub fn send(&mut self, command: &str) {
        // In one write: a line that arrives in parts makes the JVM run other code, which draws hashes.
        self.child.stdin.as_ref().unwrap().write_all(format!("{command}\n").as_bytes()).unwrap();
    }

    pub fn tell(&mut self, command: &str) {
        self.send(command);
        self.wait();
    }

    pub fn number(&self, fact: &str) -> u64 {
        self.facts[fact].parse().unwrap()
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.pid() as i32), signal).unwrap();
    }

    /// Sends SIGSTOP, and waits until it has taken effect.
    pub fn stop(&self) {
        self.signal(Signal::SIGSTOP);
        let stopped = WaitPidFlag::WSTOPPED | WaitPidFlag::WEXITED | WaitPidFlag::WNOWAIT;
        waitid(Id::Pid(Pid::from_raw(self.pid() as i32)), stopped).unwrap();
    }

    pub fn jcmd(&self, command: &str) -> String {
        let mut jcmd = self.setup.tool("jcmd");
        let output = jcmd
            .args(["-J-Xint", "-J-XX:+UseSerialGC"])
            .arg(self.pid().to_string())
            .args(command.split(' '))
            .output()
            .unwrap();
        let text = String::from_utf8_lossy(&output.stdout).into_owned();
        assert!(output.status.success(), "jcmd {command}: {text}{}", String::from_utf8_lossy(&output.stderr));
        text
    }

    pub fn live(&self) -> Target {
        Target::new(self.pid().to_string(), self.folder.clone())
    }

    pub fn gcore(&self) -> Target {
        let prefix = self.path("gcore");
        let mut gcore = Command::new("/bin/sh");
        gcore
            .args(["-c", "ulimit -f 16777216; exec gcore -o \"$@\"", "sh"])
            .arg(&prefix)
            .arg(self.pid().to_string());
        let output = gcore.output().unwrap();
        assert!(output.status.success(), "gcore: {}", String::from_utf8_lossy(&output.stderr));
        Target::new(format!("{}.{}", prefix.display(), self.pid()), self.folder.clone())
    }

    /// A core with every stack, of a JVM that runs on. gcore may lose stacks under the glibc of Debian's
    /// JDKs.
    pub fn whole_core(&self) -> Target {
        if self.setup.jdk < 26 { self.gcore() } else { self.snapshot() }
    }

    pub fn snapshot(&self) -> Target {
        let file = self.path("snapshot").display().to_string();
        self.live().text(&["snapshot", &file, "--force"]);
        Target::new(file, self.folder.clone())
    }

    /// Ends the JVM and gives its core: the kernel's where the system allows.
    pub fn core(self) -> Target {
        if kernel_dumps_here() {
            self.signal(Signal::SIGABRT);
            self.dead_core()
        } else if self.setup.has("ZGC") {
            // gcore would write out all of ZGC's reservation.
            self.snapshot()
        } else {
            self.whole_core()
        }
    }

    /// The core that is written when the JVM dies.
    pub fn dead_core(self) -> Target {
        self.last_file("core")
    }

    /// Ends a JVM that runs under qemu, which writes the guest's core itself.
    pub fn guest_core(self) -> Target {
        self.signal(Signal::SIGABRT);
        self.last_file("qemu_")
    }

    fn last_file(mut self, prefix: &str) -> Target {
        std::io::copy(&mut self.stdout, &mut std::io::sink()).unwrap();
        assert!(!self.child.wait().unwrap().success());
        let mut files = fs::read_dir(self.folder.path()).unwrap().map(Result::unwrap);
        let core = files.find(|file| file.file_name().to_string_lossy().starts_with(prefix)).unwrap();
        Target::new(core.path().display().to_string(), self.folder.clone())
    }
}

impl Drop for Jvm {
    fn drop(&mut self) {
        self.child.kill().ok();
        self.child.wait().ok();
        // A JVM that is killed leaves its attach socket behind.
        fs::remove_file(format!("/tmp/.java_pid{}", self.pid())).ok();
    }
}
