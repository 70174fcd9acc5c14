//! What lies behind a crash, beyond its signal.

use super::crash::{Cause, Crash};
use super::verify;
use crate::analysis::direct_memory::DirectMemory;
use crate::analysis::exceptions::Throwables;
use crate::model::Image;
use crate::model::hotspot::HotSpot;
use crate::oops::Java;
use crate::stack::Stacks;
use crate::vm::unexported::safepoint::Operation;
use crate::vm::{JavaThread, Vm};
use crate::{Harmless, HumanBytes, Progress, Result, Text};
use serde::Serialize;

/// The guard zones at the end of a thread's stack, and the frame that ran into them, are smaller.
const STACK_END: u64 = 64 << 10;
const MALLOC_FUNCTIONS: [&str; 7] =
    ["malloc", "calloc", "realloc", "free", "memalign", "tcache", "unlink_chunk"];
const MALLOC_COMPLAINTS: [&str; 7] =
    ["malloc", "free", "realloc", "corrupt", "munmap_chunk", "tcache", "mremap_chunk"];
const OUT_OF_MEMORY: &str = "java.lang.OutOfMemoryError";

/// A part of an OutOfMemoryError's message, the area that has run out, and the flag that limits it.
const AREAS: [(&str, &str, Option<&str>); 10] = [
    ("Java heap space", "the Java heap", Some("MaxHeapSize")),
    ("GC overhead limit", "the Java heap", Some("MaxHeapSize")),
    ("Compressed class space", "the compressed class space", Some("CompressedClassSpaceSize")),
    ("Metaspace", "Metaspace", Some("MaxMetaspaceSize")),
    ("PermGen", "the permanent generation", Some("MaxPermSize")),
    ("irect buffer memory", "direct buffer memory", Some("MaxDirectMemorySize")),
    ("of direct memory", "direct buffer memory", Some("MaxDirectMemorySize")),
    ("native thread", "threads (`ulimit -u`, the container's pids.max, or memory for their stacks)", None),
    ("Requested array size", "the length of an array, which is at most about 2^31", None),
    ("Map failed", "mappings (vm.max_map_count, or `ulimit -v`)", None),
];

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum DiagnosisKind {
    StackOverflow,
    MallocCorruption,
    ShrunkenFile,
    Compiler,
    BadReference,
    OutOfMemory,
}

pub struct Diagnosis {
    pub kind: DiagnosisKind,
    /// A sentence, and perhaps lines of evidence. It has no text of the program's.
    pub explanation: String,
    pub compiling: Option<Text>,
    pub exhausted: Option<Exhausted>,
}

/// What has run out.
#[derive(Clone, Serialize)]
pub struct Exhausted {
    pub area: &'static str,
    pub flag: Option<&'static str>,
    pub limit: Option<u64>,
}

fn is(kind: DiagnosisKind, explanation: String) -> Option<Diagnosis> {
    Some(Diagnosis { kind, explanation, compiling: None, exhausted: None })
}

struct Doctor<'d, 'a> {
    hotspot: &'a HotSpot,
    vm: &'a Vm,
    stacks: &'d Stacks<'a>,
    crash: &'d Crash<'a>,
    progress: &'d dyn Progress,
}

pub fn diagnose<'a>(
    hotspot: &'a HotSpot,
    stacks: &Stacks<'a>,
    crash: &Crash<'a>,
    progress: &dyn Progress,
) -> Option<Diagnosis> {
    let doctor = Doctor { hotspot, vm: &hotspot.jvm, stacks, crash, progress };
    let tests = [
        Doctor::stack_overflow,
        Doctor::shrunken_file,
        Doctor::malloc_corruption,
        Doctor::compiler,
        Doctor::fatal_exhaustion,
        Doctor::bad_reference,
        Doctor::reported_exhaustion,
        Doctor::thrown_exhaustion,
    ];
    tests.into_iter().find_map(|test| doctor.vm.problems().tolerate(test(&doctor)).flatten())
}

impl<'a> Doctor<'_, 'a> {
    fn signal(&self) -> Option<i32> {
        self.crash.signal.filter(|_| self.crash.cause == Cause::Signal).map(|signal| signal.number)
    }

    fn java_thread(&self) -> Result<Option<&'a JavaThread>> {
        let tid = self.crash.thread.map(|os| os.tid);
        Ok(self
            .vm
            .threads()?
            .iter()
            .find(|thread| tid.is_some() && thread.os_thread(self.vm).map(|os| os.tid) == tid))
    }

    fn stack_overflow(&self) -> Result<Option<Diagnosis>> {
        let Some(registers) = self.crash.registers.as_ref().filter(|_| self.signal() == Some(libc::SIGSEGV))
        else {
            return Ok(None);
        };
        let sp = registers.frame().sp;
        let explanation = match self.java_thread()?.map(|thread| &thread.stack) {
            Some(stack) if sp.0.abs_diff(stack.start.0) < STACK_END => format!(
                "Stack overflow: the thread has used all {} of its stack, in code that cannot throw a StackOverflowError. \
                 End the recursion, or raise -Xss.",
                HumanBytes(stack.end - stack.start)
            ),
            None if self.crash.signal.is_some_and(|signal| signal.detail.0.abs_diff(sp.0) < STACK_END) => {
                "Stack overflow: a native thread has run past the end of its stack.".into()
            }
            _ => return Ok(None),
        };
        Ok(is(DiagnosisKind::StackOverflow, explanation))
    }

    fn shrunken_file(&self) -> Result<Option<Diagnosis>> {
        let Some(signal) = self.crash.signal.filter(|_| self.signal() == Some(libc::SIGBUS)) else {
            return Ok(None);
        };
        let Some(mapping) = self.vm.target.mapping_at(signal.detail) else { return Ok(None) };
        Ok(is(
            DiagnosisKind::ShrunkenFile,
            format!(
                "The mapped file {} was used past its end, at offset {}: it shrank or was overwritten while it was mapped, or its disk is full.",
                Text::from(mapping.path.as_path()),
                mapping.offset + (signal.detail - mapping.range.start),
            ),
        ))
    }

    fn malloc_corruption(&self) -> Result<Option<Diagnosis>> {
        let target = &self.vm.target;
        let evidence = match (self.crash.cause, &self.crash.registers) {
            (Cause::Abort, _) => {
                let message = self.crash.message.clone();
                let is_mallocs =
                    |message: &Text| MALLOC_COMPLAINTS.iter().any(|word| message.as_str().contains(word));
                message.filter(is_mallocs).map(|message| format!("glibc says \"{message}\""))
            }
            (Cause::Signal, Some(registers)) => {
                let (frames, _) = self.stacks.native_frames(registers.clone());
                let libraries =
                    frames.iter().map_while(|frame| Some((target.library_at(frame.pc)?, frame.pc)));
                let in_libc =
                    libraries.take_while(|(library, _)| library.name().as_str().starts_with("libc."));
                let mut names = in_libc.filter_map(|(library, pc)| Some(library.symbol_at(target, pc)?.0));
                let function =
                    names.find(|name| MALLOC_FUNCTIONS.iter().any(|word| name.as_str().contains(word)));
                function.map(|name| format!("the crash is inside {name}"))
            }
            _ => None,
        };
        Ok(evidence.and_then(|evidence| is(DiagnosisKind::MallocCorruption, format!(
            "The C heap is corrupt: {evidence}. Native code has freed a block twice or written outside one, perhaps long before; \
             `check` looks for the damaged chunk."
        ))))
    }

    fn compiler(&self) -> Result<Option<Diagnosis>> {
        let vm = self.vm;
        let Some(thread) = self.java_thread()? else { return Ok(None) };
        if !self.stacks.java.thread_name(thread)?.as_str().contains("CompilerThread") {
            return Ok(None);
        }
        let method = || {
            let task = vm
                .pointer(vm.pointer(thread.address, "CompilerThread::_env").guess()?, "ciEnv::_task")
                .guess()?;
            vm.listed_method(vm.pointer(task, "CompileTask::_method").guess()?)
        };
        let Some(method) = method() else {
            return Ok(is(
                DiagnosisKind::Compiler,
                "The JIT compiler crashed, on a method that is unknown.".into(),
            ));
        };
        let compiling = Text::from(format!("{}.{}", method.class_name.as_str(), method.name.as_str()));
        let explanation = format!(
            "The JIT compiler crashed while it compiled {compiling}{}.\n  To work around it: -XX:CompileCommand=exclude,{}::{}",
            method.descriptor, method.class_name, method.name
        );
        Ok(Some(Diagnosis {
            kind: DiagnosisKind::Compiler,
            explanation,
            compiling: Some(compiling),
            exhausted: None,
        }))
    }

    fn bad_reference(&self) -> Result<Option<Diagnosis>> {
        let is_vm_thread = self.crash.thread.is_some() && self.java_thread()?.is_none();
        if !is_vm_thread || ![Cause::Signal, Cause::InternalError].contains(&self.crash.cause) {
            return Ok(None);
        }
        // A heap in the middle of a collection has many flaws that are none of the crash's.
        let (verdict, _) = self.vm.problems().apart(|| verify::verify(self.hotspot, self.progress));
        let findings = verdict?.findings;
        let first_of = |kind| findings.iter().find(|finding| finding.kind == kind);
        let Some(finding) = first_of("reference").or(first_of("header")) else { return Ok(None) };
        let mut lines = vec![format!(
            "The collector met a bad reference. In the object at {}, {}.",
            finding.address, finding.description
        )];
        lines.extend(
            finding.referrers.first().map(|it| format!("  That object is held by {}.", it.description)),
        );
        lines.extend(finding.before.iter().map(|it| format!("  It lies after {}.", it.description)));
        lines.push("  Suspect JNI code, Unsafe or the hardware; `check` lists all the damage.".into());
        Ok(is(DiagnosisKind::BadReference, lines.join("\n")))
    }

    /// The error that the JVM died of.
    fn fatal_exhaustion(&self) -> Result<Option<Diagnosis>> {
        let Some(message) = self.crash.message.as_ref().map(Text::as_str) else { return Ok(None) };
        if self.crash.is_out_of_native_memory {
            let exhausted = Exhausted {
                area: "native memory (`ulimit -v`, vm.max_map_count, or overcommit)",
                flag: None,
                limit: None,
            };
            return Ok(Some(exhausted.diagnosis("The JVM could not get memory from the system", &[])));
        }
        if !message.contains("OutOfMemory") {
            return Ok(None);
        }
        Ok(Some(self.exhausted(message)?.diagnosis("OutOfMemoryError", &[])))
    }

    /// `-XX:OnOutOfMemoryError` runs its command inside a VM operation. The error's text is then an argument
    /// in the frames of the thread that asked for it.
    fn reported_exhaustion(&self) -> Result<Option<Diagnosis>> {
        const SEARCHED_WORDS: u64 = 512;
        let vm = self.vm;
        let operation = vm.events().guess().and_then(|events| Operation::under_way(&events));
        if !operation.is_some_and(|it| it.name.as_str().starts_with("ReportJavaOutOfMemory")) {
            return Ok(None);
        }
        let lead = "OutOfMemoryError, caught by -XX:OnOutOfMemoryError";
        for thread in crate::model::hotspot::threads::mounted(self.stacks.java)? {
            let Some(record) = thread.record else { continue };
            let Some(sp) = record.os_thread(vm).and_then(|os| os.stack_pointer(vm.target.arch)) else {
                continue;
            };
            let words =
                vm.memory().pointers(sp, SEARCHED_WORDS.min((record.stack.end - sp) / vm.word_size()))?;
            let texts = words
                .into_iter()
                .filter(|word| vm.libjvm.range().contains(word))
                .filter_map(|at| vm.memory().c_string(at).guess());
            let Some(message) =
                texts.into_iter().find(|text| AREAS.iter().any(|(part, ..)| text.as_str().starts_with(part)))
            else {
                continue;
            };
            let stack = thread.stack(self.stacks);
            let places: Vec<_> = self
                .stacks
                .calls(&stack.frames)
                .0
                .iter()
                .map(|call| call.method.place(call.line()))
                .collect();
            if !places.is_empty() {
                return Ok(Some(
                    self.exhausted(message.as_str())?
                        .diagnosis(&format!("{lead} in thread \"{}\"", thread.name()), &places),
                ));
            }
        }
        Ok(Some(self.exhausted("")?.diagnosis(lead, &[])))
    }

    /// An error that was thrown and is still in the heap. A running JVM has been copied if it is worth searching.
    fn thrown_exhaustion(&self) -> Result<Option<Diagnosis>> {
        let vm = self.vm;
        if ![Cause::None, Cause::Killed].contains(&self.crash.cause) || !vm.target.is_file() {
            return Ok(None);
        }
        let Some(error) = first_thrown(self.hotspot, self.progress)? else { return Ok(None) };
        let lead = "An OutOfMemoryError was thrown before this moment";
        Ok(Some(self.exhausted(error.message.as_str())?.diagnosis(lead, &error.places)))
    }

    fn exhausted(&self, message: &str) -> Result<Exhausted> {
        let known = AREAS.iter().find(|(part, ..)| message.contains(part));
        let Some(&(_, area, flag)) = known else {
            return Ok(Exhausted { area: "memory of some other kind", flag: None, limit: None });
        };
        let limit = match flag {
            Some("MaxDirectMemorySize") => DirectMemory::read(self.hotspot.objects()?)?.limit,
            // Without a limit, the flag holds a huge number.
            Some(flag) => self
                .vm
                .flag_number(flag)
                .filter(|limit| (1..1 << 60).contains(limit))
                .map(|limit| limit as u64),
            None => None,
        };
        Ok(Exhausted { area, flag, limit })
    }
}

/// An OutOfMemoryError in the heap.
pub struct Thrown {
    pub message: Text,
    pub places: Vec<String>,
}

/// The first that has a stack trace. It may be garbage, in a heap that was in the middle of anything, so
/// nothing that is wrong with the others is a loss.
pub fn first_thrown(image: &dyn Image, progress: &dyn Progress) -> Result<Option<Thrown>> {
    let problems = image.objects()?.problems();
    let (errors, _) =
        problems.apart(|| Throwables::of_class(image, &OUT_OF_MEMORY.replace('.', "/"), progress));
    Ok(errors?.all.into_iter().find_map(|error| {
        let places = error.lines?.iter().map(|line| line.to_string()).collect();
        Some(Thrown { message: error.message?, places })
    }))
}

/// Whether a running JVM's heap should be searched for an OutOfMemoryError: if it is small, or the log has one.
pub fn is_worth_searching(java: Java<'_>) -> Result<bool> {
    const SMALL_HEAP: u64 = 256 << 20;
    let vm = java.vm();
    let is_running = super::crash::diagnose(&Stacks::new(java)?)?.cause == Cause::None;
    Ok(is_running && (super::snapshot::used_heap(vm)? <= SMALL_HEAP || has_logged_exhaustion(vm)))
}

fn has_logged_exhaustion(vm: &Vm) -> bool {
    let name = OUT_OF_MEMORY.replace('.', "/");
    let is_thrown = |event: &crate::vm::unexported::event_logs::Event| {
        event.message.as_str().starts_with("Exception") && event.message.as_str().contains(&name)
    };
    vm.events().guess().is_some_and(|events| events.iter().any(is_thrown))
}

/// The program's own first frame, if it has one.
pub fn own_place(places: &[String]) -> Option<&String> {
    places
        .iter()
        .find(|place| !crate::vm::is_jdk_name(place.trim_start_matches("java.base/")))
        .or(places.first())
}

impl Exhausted {
    fn diagnosis(self, lead: &str, places: &[String]) -> Diagnosis {
        let limit = match (self.flag, self.limit) {
            (Some("MaxHeapSize"), Some(limit)) => format!(", whose limit is {} (-Xmx)", HumanBytes(limit)),
            (Some(flag), Some(limit)) => format!(", whose limit is {} (-XX:{flag})", HumanBytes(limit)),
            _ => String::new(),
        };
        let mut explanation = format!("{lead}: it ran out of {}{limit}.", self.area);
        if let Some(place) = own_place(places) {
            explanation += &format!("\n  at {place}");
        }
        Diagnosis { kind: DiagnosisKind::OutOfMemory, explanation, compiling: None, exhausted: Some(self) }
    }
}
