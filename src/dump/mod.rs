//! The library's public face.

mod checked;
mod records;

pub use checked::Checked;
pub use records::{Answer, ClassCount, Header, InternedString, ThreadTrace, TracedCall};

use crate::analysis::graph::Graph;
use crate::analysis::histogram;
use crate::error::bail;
use crate::layout::MarkFormat;
use crate::model::hotspot::HotSpot;
use crate::model::{self, Class, Image, Object, ThreadScope, Threads};
use crate::oops::StringTable;
use crate::session::{LiveJvm, Needs, Reuse, StoppedJvm};
use crate::target::{Locator, Target};
use crate::vm::{Build, quirks};
use crate::{Addr, Problems, Result, Text};
use std::path::Path;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

/// A JVM at one moment: a core file, a snapshot, or the copy of a running process.
pub struct Dump {
    jvm: StoppedJvm,
    paused: Option<Duration>,
    /// The JVM has one log of problems. Answers take turns, so that none carries off another's.
    turn: Mutex<()>,
}

impl Dump {
    /// Opens a core, which may be compressed. `java_home` is a copy of the JDK that ran, for a core that
    /// needs one.
    pub fn open(core: impl AsRef<Path>, java_home: Option<&Path>) -> Result<Self> {
        let target = Target::open_core(core.as_ref(), &locator(java_home), &())?;
        Ok(Self { jvm: StoppedJvm::open(target, Reuse::Repeatedly)?, paused: None, turn: Mutex::new(()) })
    }

    /// Pauses a running JVM, copies its heap and its own structures, and lets it go.
    ///
    /// This needs the right to trace the process. It waits up to five seconds for a moment at which the
    /// collector moves no objects.
    pub fn of_process(pid: u32) -> Result<Self> {
        let copied = LiveJvm::open(pid, &locator(None))?.copy()?;
        Ok(Self { jvm: copied.jvm, paused: Some(copied.paused), turn: Mutex::new(()) })
    }

    /// How long [`of_process`](Self::of_process) held the JVM. `None` for a file.
    pub fn paused_for(&self) -> Option<Duration> {
        self.paused
    }

    /// The JDK's feature release: 8, 17, 25.
    pub fn jdk(&self) -> u32 {
        self.jvm.hotspot.jvm.jdk
    }

    /// Whether hsinspect's tests run that release. If not, only its cross-checks vouch for the answers.
    pub fn is_tested_release(&self) -> bool {
        quirks::untested_release(self.jvm.build()).is_none()
    }

    /// Where this JVM keeps what in a mark word.
    pub fn mark_format(&self) -> MarkFormat {
        self.jvm.hotspot.jvm.format.mark
    }

    /// The loaded classes.
    pub fn classes(&self) -> Result<Checked<Vec<Class<'_>>>> {
        self.answer(Needs::Structures, |hotspot| Ok(hotspot.objects()?.classes().collect()))
    }

    /// The objects of a class in address order, garbage included, without those of its subclasses.
    ///
    /// `name` is spelled as `Class.getName` or Java source would: `java.util.HashMap$Node`, `[B`, `byte[]`.
    /// It means the classes of that name in all loaders. It is an error if there is none.
    pub fn instances(&self, name: &str) -> Result<Checked<Vec<Object<'_>>>> {
        self.answer(Needs::Heap, |hotspot| {
            let problems = hotspot.jvm.problems();
            let is_named = |class: &Class<'_>| problems.tolerate(has_name(*class, name)) == Some(true);
            let named: Vec<_> = hotspot.objects()?.classes().filter(is_named).collect();
            if named.is_empty() {
                bail!("no class {} is loaded; give its whole name, as in java.lang.String", Text::from(name));
            }
            model::instances(hotspot, |class| named.contains(&class), &())
        })
    }

    /// The object at an address, such as the one in a [`Value::Reference`](crate::Value::Reference).
    pub fn object(&self, address: Addr) -> Result<Checked<Object<'_>>> {
        self.answer(Needs::Objects, |hotspot| hotspot.objects()?.object(address))
    }

    /// The header of the object at an address.
    pub fn header(&self, object: Addr) -> Result<Checked<Header>> {
        self.answer(Needs::Objects, |hotspot| {
            let java = hotspot.jvm.java()?;
            let mark = java.object(object)?.mark()?;
            Ok(Header { mark, original: java.original_mark(mark)? })
        })
    }

    /// The interned strings, with those of the CDS archive.
    pub fn interned_strings(&self) -> Result<Checked<Vec<InternedString>>> {
        self.answer(Needs::Objects, |hotspot| {
            let java = hotspot.jvm.java()?;
            let problems = hotspot.jvm.problems();
            let table = StringTable::find(java)?;
            let mut strings = Vec::new();
            let read = |addresses: Vec<Addr>| {
                for address in addresses {
                    if let Some(text) = problems.tolerate(java.string(address)) {
                        strings.push(InternedString { address, text });
                    }
                }
            };
            problems.tolerate(table.each(&table.tables, |_| true, read));
            problems.tolerate(table.check_constants());
            Ok(strings)
        })
    }

    /// The Java threads, platform and virtual, with their stacks.
    pub fn threads(&self) -> Result<Checked<Vec<ThreadTrace<'_>>>> {
        self.answer(Needs::Threads, |hotspot| {
            let threads = hotspot.threads(ThreadScope::All, &())?;
            (0..threads.count()).map(|index| trace(hotspot, &*threads, index)).collect()
        })
    }

    /// What `hsinspect CORE histo` counts, largest first.
    pub fn class_counts(&self) -> Result<Checked<Vec<ClassCount>>> {
        self.answer(Needs::Counts, |hotspot| {
            let walked = histogram::by_class(hotspot, None, &())?;
            let lines = walked.lines(hotspot.objects()?)?.into_iter().filter(|line| line.is_program);
            let counts = lines.map(|line| ClassCount {
                class: line.name,
                instances: line.count.instances,
                bytes: line.count.bytes,
            });
            Ok(counts.collect())
        })
    }

    /// The same as [`class_counts`](Self::class_counts), with the problems as text.
    pub fn histogram(&self) -> Result<Answer<ClassCount>> {
        let mut problems = Vec::new();
        let rows = self.class_counts()?.despite(|problem| problems.push(problem.to_string()));
        Ok(Answer { rows, problems })
    }

    /// What `read` gives, with the problems that a command with the same needs would have.
    fn answer<'a, T>(
        &'a self,
        needs: Needs,
        read: impl FnOnce(&'a HotSpot) -> Result<T>,
    ) -> Result<Checked<T>> {
        let _turn = self.turn.lock().unwrap_or_else(PoisonError::into_inner);
        let problems = Problems::default();
        self.jvm.report_condition(&needs, &problems);
        let outcome = read(&self.jvm.hotspot);
        self.jvm.report_losses(&problems);
        Ok(Checked::new(outcome?, &problems))
    }
}

fn locator(java_home: Option<&Path>) -> Locator {
    Locator { home: java_home.map(Into::into), roots: Vec::new(), anchor: Build::LIBRARY }
}

fn has_name(class: Class<'_>, name: &str) -> Result<bool> {
    Ok(class.name()?.as_str() == name || (class.is_array() && class.source_name()?.as_str() == name))
}

fn trace<'a>(hotspot: &'a HotSpot, threads: &dyn Threads, index: usize) -> Result<ThreadTrace<'a>> {
    let objects = hotspot.objects()?;
    let thread = threads.thread(index);
    let name = threads.name(index);
    let stack = threads.stack(index);
    if let Some(problem) = stack.problem {
        objects.problems().report(problem.of(format_args!("thread \"{name}\"")));
    }
    let calls = stack.calls.iter().map(|call| TracedCall {
        class: call.method.class_name().clone(),
        place: call.place(),
        bytecode_index: call.bytecode_index,
    });
    // The thread's own `Object` lives only as long as the list of threads.
    let object =
        thread.object.map(|own| Object { class: Class::new(objects, own.class.id), address: own.address });
    Ok(ThreadTrace {
        name,
        object,
        is_virtual: thread.is_virtual,
        status: thread.status,
        calls: calls.collect(),
    })
}

/// Opens a heap dump and looks for leaks in it, which reads nearly all of it. It is for the fuzzer.
#[doc(hidden)]
pub fn search_heap_dump(path: &Path) -> Result<()> {
    if let crate::session::Session::HeapDump(dump) =
        crate::session::Session::open(path.as_os_str(), &locator(None), Reuse::Once, &())?
    {
        crate::analysis::leaks::find(&Graph::new(&dump.heap, &dump.graph, &())?)?;
    }
    Ok(())
}
