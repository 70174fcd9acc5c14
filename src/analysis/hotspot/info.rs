//! Which JVM this is, and how it was started.

use crate::layout::{ClassPointer, Locking};
use crate::vm::{Collector, Vm};
use crate::{Addr, Result, Text};
use serde::Serialize;

/// `-XX:LockingMode`'s value for inflating every lock.
const LM_MONITOR: i64 = 0;

#[derive(Serialize)]
pub struct Info {
    pub java_version: u32,
    pub vm_version: Text,
    pub collector: Collector,
    pub generational: bool,
    pub pid: Option<u32>,
    pub architecture: &'static str,
    pub build: Text,
    pub libjvm: Text,
    pub max_heap: Option<i64>,
    pub compressed_oops: bool,
    pub oop_base: Option<Addr>,
    pub oop_shift: Option<u32>,
    pub class_pointers: &'static str,
    pub object_alignment: u64,
    pub locking: &'static str,
    pub biased_locking: bool,
    pub command: Option<Text>,
    pub arguments: Vec<Text>,
}

impl Info {
    pub fn read(vm: &Vm) -> Result<Self> {
        let narrow = vm.references.narrow;
        Ok(Self {
            java_version: vm.jdk,
            vm_version: vm.release()?.unwrap_or_default(),
            collector: vm.collector,
            generational: vm.collector.is_generational(vm)?,
            pid: vm.target.pid,
            architecture: vm.target.arch.name(),
            build: vm.build_line()?.unwrap_or_default(),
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
            locking: locking(vm),
            biased_locking: vm.flag_is_on("UseBiasedLocking"),
            command: vm.java_command()?,
            arguments: vm.arguments()?,
        })
    }
}

fn locking(vm: &Vm) -> &'static str {
    if vm.flag_number("LockingMode") == Some(LM_MONITOR) || vm.flag_is_on("UseHeavyMonitors") {
        return "monitors only";
    }
    match vm.format.mark.locking {
        Locking::Stack => "stack",
        Locking::Lightweight => "lightweight",
    }
}
