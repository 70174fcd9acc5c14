//! Finding the JVM in a target, and what stays the same for as long as it runs.

use super::Collector;
use super::flags::Flags;
use super::structs::Structs;
use crate::error::{Absence, Error, Fault, bail, failure};
use crate::layout::OLDEST_JDK;
use crate::target::{Module, Target};
use crate::{Addr, Harmless, Result, Text};

pub struct Build {
    pub libjvm: Module,
    pub structs: Structs,
    pub flags: Flags,
    /// The feature release: 7, 8, 25.
    pub jdk: u32,
    pub collector: Collector,
}

impl Build {
    pub const LIBRARY: &str = "libjvm.so";

    pub fn find(target: &Target) -> Result<Self> {
        // A program may map libjvm more than once, or load two. The one that was started has tables.
        let mut first_error = None;
        for libjvm in target.modules_named(Self::LIBRARY) {
            match libjvm.and_then(|libjvm| Self::read(target, libjvm)) {
                Ok(build) => return Ok(build),
                Err(error) => first_error = first_error.or(Some(error)),
            }
        }
        Err(match first_error {
            Some(Error::Unreadable(fault @ Fault { why: Absence::NeedsFile, .. })) => {
                needs_jdk(target, fault)
            }
            _ if !target.problems.is_empty() => {
                failure!("the JVM's own data is lost, so only `find` can read this core")
            }
            error => error.unwrap_or_else(|| not_hotspot(target)),
        })
    }

    fn read(target: &Target, libjvm: Module) -> Result<Self> {
        let memory = &target.memory;
        let exports = libjvm.exports(target, "gHotSpotVM")?;
        if exports.is_empty() {
            bail!("{} is not HotSpot's; hsinspect reads no other JVM", Text::from(libjvm.path.as_path()));
        }
        let structs = Structs::read(memory, &exports)?;
        // Up to JDK 8 the VM has a version of its own: JDK 8's is 25.
        let jdk = match structs.field("JDK_Version::_current") {
            Ok(current) => structs.field("JDK_Version::_major")?.read(memory, current.at(Addr::NULL))?,
            Err(_) => structs.field("Abstract_VM_Version::_vm_major_version")?.read(memory, Addr::NULL)?,
        } as u32;
        if jdk == 0 || structs.field("Universe::_collectedHeap")?.read(memory, Addr::NULL)? == 0 {
            bail!("the JVM had not made its heap yet; if it is running, try again in a moment");
        }
        if jdk < OLDEST_JDK {
            bail!("the object layout of JDK {jdk} is unknown; hsinspect reads JDK {OLDEST_JDK} and later");
        }
        let flags = Flags::read(&structs, memory)?;
        let collector = Collector::in_use(&structs, &flags, memory)?;
        Ok(Self { libjvm, structs, flags, jdk, collector })
    }
}

fn not_hotspot(target: &Target) -> Error {
    let program = target.mappings.first().map(|first| Text::from(first.path.as_path())).unwrap_or_default();
    let (what, remedy) = match (&target.core_path, target.pid) {
        (None, Some(pid)) => (format!("process {pid}"), "`pgrep -a java` lists the running JVMs"),
        _ => ("the dumped process".into(), "give the core of a `java` process"),
    };
    failure!("{what} ({program}) is not a HotSpot JVM: it has no libjvm.so loaded; {remedy}")
}

fn needs_jdk(target: &Target, fault: Fault) -> Error {
    let cause = target.mapping_at(fault.at).and_then(|mapping| target.file(&mapping.path).err());
    let version = version_in_raw_bytes(target).map(|it| format!(" (VM {it})")).unwrap_or_default();
    failure!(
        "the core leaves out parts of libjvm.so, and {}; \
         name a copy of the JDK that ran{version} with --java-home",
        cause.unwrap_or(fault.into())
    )
}

/// The VM allocates a property's name and its value close together, which needs no table to find.
fn version_in_raw_bytes(target: &Target) -> Option<Text> {
    const KEY: &[u8] = b"java.vm.version\0";
    const LARGEST_ARENA: usize = 128 << 20;
    const MOST_BEFORE: usize = 80;
    const MOST_AFTER: usize = 4096;
    let version =
        regex::bytes::Regex::new(r"(?-u)\x00(\d+[.\d]*(?:-[\w-]+)?(?:\+|-b)\d+[!-~]*)\x00").guess()?;
    target.held().filter(|(_, bytes)| bytes.len() <= LARGEST_ARENA).find_map(|(_, bytes)| {
        memchr::memmem::find_iter(bytes, KEY).find_map(|at| {
            let near = &bytes[at.saturating_sub(MOST_BEFORE)..bytes.len().min(at + MOST_AFTER)];
            Some(Text::from_latin1(&version.captures(near)?[1]))
        })
    })
}
