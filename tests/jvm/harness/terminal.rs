//! A real terminal, for what only happens at a prompt.

use super::Outcome;
use std::process::Command;
use std::time::Duration;
use tempfile::TempDir;

pub struct Terminal(TempDir);

impl Terminal {
    /// Starts a program with the arguments and environment that `program` has.
    pub fn start(program: &Command) -> Self {
        let terminal = Self(tempfile::tempdir().unwrap());
        let mut tmux = terminal.tmux();
        for (name, value) in program.get_envs() {
            match value {
                Some(value) => tmux.env(name, value),
                None => tmux.env_remove(name),
            };
        }
        tmux.args(["new-session", "-d", "-x", "200", "-y", "200", "env"]);
        Outcome::of(tmux.arg(program.get_program()).args(program.get_args())).expect(0);
        terminal
    }

    fn tmux(&self) -> Command {
        let mut tmux = Command::new("tmux");
        tmux.args(["-f", "/dev/null", "-S"]).arg(self.0.path().join("socket"));
        tmux
    }

    /// Types text and keys such as `Tab`, then waits until the screen shows `part` once more than it did.
    #[track_caller]
    pub fn send(&self, keys: &[&str], part: &str) {
        let before = self.screen().matches(part).count();
        Outcome::of(self.tmux().arg("send-keys").args(keys)).expect(0);
        self.wait_for(part, before + 1);
    }

    #[track_caller]
    pub fn wait_for(&self, part: &str, times: usize) {
        let is_shown = (0..600).any(|_| {
            std::thread::sleep(Duration::from_millis(50));
            self.screen().matches(part).count() >= times
        });
        assert!(is_shown, "{part:?} did not appear in:\n{}", self.screen().trim_end());
    }

    fn screen(&self) -> String {
        Outcome::of(self.tmux().args(["capture-pane", "-p", "-S", "-"])).stdout
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        self.tmux().arg("kill-server").output().ok();
    }
}
