//! What the JVM says of its version, and of how it was started.

use super::Vm;
use crate::{Result, Text};

const MOST_ARGUMENTS: u64 = 1 << 16;

impl Vm {
    pub fn release(&self) -> Result<Option<Text>> {
        self.global_text("Abstract_VM_Version::_s_vm_release")
    }

    /// The line that says when and how it was built.
    pub fn build_line(&self) -> Result<Option<Text>> {
        self.global_text("Abstract_VM_Version::_s_internal_vm_info_string")
    }

    /// The main class and its arguments.
    pub fn java_command(&self) -> Result<Option<Text>> {
        self.global_text("Arguments::_java_command")
    }

    pub fn arguments(&self) -> Result<Vec<Text>> {
        let count = self.global("Arguments::_num_jvm_args")?.min(MOST_ARGUMENTS);
        let arguments = self.memory().pointers(self.global_pointer("Arguments::_jvm_args_array")?, count)?;
        arguments.into_iter().map(|at| Ok(self.memory().c_string(at)?)).collect()
    }

    /// The C string that a static field points at.
    fn global_text(&self, name: &str) -> Result<Option<Text>> {
        let Some(address) = self.global_pointer(name)?.non_null() else { return Ok(None) };
        Ok(Some(self.memory().c_string(address)?))
    }
}
