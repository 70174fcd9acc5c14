//! `info`

use crate::command::render::output::{Or, Out, aligned};
use crate::command::{Context, Needs, Run};
use crate::layout::{ClassPointer, Locking};
use crate::vm::{Collector, Vm};
use crate::{Addr, Result, Text};
use indicatif::HumanBytes;
use serde::Serialize;
use std::fmt;

/// Which JVM this is
#[derive(clap::Args)]
pub struct Args {}

#[derive(Serialize)]
pub struct Info {
    pub java_version: u32,
    pub vm_version: Text,
    pub collector: Collector,
    pub generational: bool,
    pub pid: Option<u32>,
    pub architecture: &'static str,
    build: Text,
    libjvm: Text,
    max_heap: Option<i64>,
    compressed_oops: bool,
    oop_base: Option<Addr>,
    oop_shift: Option<u32>,
    class_pointers: &'static str,
    object_alignment: u64,
    locking: &'static str,
    biased_locking: bool,
    pub command: Option<Text>,
    pub arguments: Vec<Text>,
}

impl Info {
    pub fn read(vm: &Vm) -> Result<Self> {
        let text = |name| -> Result<_> {
            Ok(vm.global_pointer(name)?.non_null().map(|at| vm.memory().c_string(at)).transpose()?)
        };
        let count = vm.global("Arguments::_num_jvm_args")?.min(1 << 16);
        let arguments = vm.memory().pointers(vm.global_pointer("Arguments::_jvm_args_array")?, count)?;
        let narrow = vm.references.narrow;
        Ok(Self {
            java_version: vm.jdk,
            vm_version: text("Abstract_VM_Version::_s_vm_release")?.unwrap_or_default(),
            collector: vm.collector,
            generational: vm.collector.is_generational(vm)?,
            pid: vm.target.pid,
            architecture: vm.target.arch.name(),
            build: text("Abstract_VM_Version::_s_internal_vm_info_string")?.unwrap_or_default(),
            libjvm: vm.libjvm.path.as_path().into(),
            max_heap: vm.flag_number("MaxHeapSize"),
            compressed_oops: narrow.is_some(),
            oop_base: narrow.map(|narrow| narrow.base),
            oop_shift: narrow.map(|narrow| narrow.shift),
            class_pointers: match vm.format.class {
                ClassPointer::Plain => "plain",
                ClassPointer::Compressed(_) => "compressed",
                ClassPointer::Compact(_) => "compact",
            },
            object_alignment: vm.format.alignment,
            locking: match vm.format.mark.locking {
                _ if vm.flag_number("LockingMode") == Some(0) || vm.flag_is_on("UseHeavyMonitors") => {
                    "monitors only"
                }
                Locking::Stack => "stack",
                Locking::Lightweight => "lightweight",
            },
            biased_locking: vm.flag_is_on("UseBiasedLocking"),
            command: text("Arguments::_java_command")?,
            arguments: arguments.into_iter().map(|at| vm.memory().c_string(at)).collect::<Result<_, _>>()?,
        })
    }
}

impl Run for Args {
    fn needs(&self) -> Needs {
        Needs::Structures
    }

    fn run(&self, context: &Context<'_>, out: &mut Out<'_>) -> Result<()> {
        out.row(&Info::read(context.jvm)?)
    }
}

impl fmt::Display for Info {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let references = match self.oop_base.zip(self.oop_shift) {
            Some((base, shift)) => format!("compressed (base {base}, shift {shift})"),
            None => "plain".into(),
        };
        let arguments: Vec<_> = self.arguments.iter().map(Text::to_string).collect();
        let is_choice = self.collector.has_generational_mode();
        let lines = [
            format!("JDK\t{} ({}), {}", self.java_version, self.vm_version, self.architecture),
            format!("Pid\t{}", Or(&self.pid, "unknown")),
            format!(
                "Collector\t{}{}",
                self.collector,
                if is_choice && self.generational { ", generational" } else { "" }
            ),
            format!("Largest heap\t{}", Or(&self.max_heap.map(|bytes| HumanBytes(bytes as u64)), "unknown")),
            format!("References\t{references}"),
            format!(
                "Headers\t{} class pointers, objects aligned to {}",
                self.class_pointers, self.object_alignment
            ),
            format!("Locking\t{}{}", self.locking, if self.biased_locking { ", biased" } else { "" }),
            format!("Command\t{}", Or(&self.command, "none: another program started the JVM")),
            format!("Arguments\t{}", arguments.join(" ")),
            format!("Library\t{}", self.libjvm),
            format!("Build\t{}", self.build),
        ];
        f.write_str(aligned(lines).trim_end())
    }
}
