//! `/proc/PID/status`, of which only the lines that are asked for must be there. A thread's name in it may
//! end in half a character, and a sandbox such as gVisor writes fewer lines than Linux.

use crate::Harmless;
use std::io;

pub struct Status(String);

impl Status {
    /// Of a process, or of any one thread.
    pub fn read(id: u32) -> io::Result<Self> {
        Ok(Self(String::from_utf8_lossy(&std::fs::read(format!("/proc/{id}/status"))?).into_owned()))
    }

    fn words(&self, key: &str) -> impl Iterator<Item = &str> {
        let line = self.0.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix(':'));
        line.unwrap_or_default().split_whitespace()
    }

    fn number(&self, key: &str) -> Option<u32> {
        self.words(key).last()?.parse().guess()
    }

    /// The process that the thread belongs to.
    pub fn process(&self) -> Option<u32> {
        self.number("Tgid")
    }

    pub fn tracer(&self) -> Option<u32> {
        self.number("TracerPid").filter(|&pid| pid != 0)
    }

    pub fn is_named(&self, name: &str) -> bool {
        self.words("Name").eq([name])
    }

    /// Whether a tracer holds it, even one that is outside our pid namespace.
    pub fn is_held(&self) -> bool {
        self.words("State").next() == Some("t")
    }

    pub fn is_in_pid_namespace(&self) -> bool {
        self.words("NSpid").count() > 1
    }

    /// The id by which the thread knows itself.
    pub fn innermost_id(&self) -> Option<u32> {
        self.number("NSpid")
    }

    pub fn is_stopped(&self) -> bool {
        self.words("State").next() == Some("T")
    }

    pub fn has_ended(&self) -> bool {
        matches!(self.words("State").next(), Some("Z" | "X"))
    }
}
