//! The Throwables in the heap, garbage included.

use crate::model::{Backtraces, Image, Object, TraceLine, Value, instances};
use crate::{Addr, Harmless, Problem, Progress, Result, Text};
use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};
use std::cmp::Reverse;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

const THROWABLE: &str = "java/lang/Throwable";
/// The fields in which some of the JDK's exceptions keep their cause, as they did before `Throwable` had one.
const OLD_CAUSES: [&str; 5] = ["target", "undeclaredThrowable", "ex", "exception", "detail"];
/// `StackTraceElement.lineNumber` of a native method.
const NATIVE_LINE: i64 = -2;

pub struct Throwable<'a> {
    pub object: Object<'a>,
    pub class: &'a Text,
    pub message: Option<Text>,
    /// `None` if it was never filled in.
    pub lines: Option<Vec<Arc<TraceLine>>>,
    pub cause: Option<Addr>,
    pub suppressed: Vec<Addr>,
}

pub struct Throwables<'a> {
    /// In address order.
    pub all: Vec<Throwable<'a>>,
}

/// Throwables that Java would print alike.
pub struct Alike<'t, 'a> {
    pub first: &'t Throwable<'a>,
    pub count: usize,
}

impl<'a> Throwables<'a> {
    /// Those of the class `base`, spelled as in a class file, and of its subclasses.
    pub fn of_class(image: &'a dyn Image, base: &str, progress: &dyn Progress) -> Result<Self> {
        let backtraces = image.backtraces()?;
        let found = instances(image, |class| class.extends(base), progress)?;
        let read: Vec<_> =
            found.par_iter().map(|&object| (object, Throwable::read(object, &*backtraces))).collect();
        let mut all = Vec::new();
        let mut unread = Vec::new();
        for (object, outcome) in read {
            match outcome {
                Ok(throwable) if throwable.is_preallocated() => {}
                Ok(throwable) => all.push(throwable),
                Err(cause) => unread.push((object, cause)),
            }
        }
        // The references in garbage may be stale, which is no loss.
        if !unread.is_empty() {
            let live = image.reachable(progress)?;
            for (object, cause) in unread.into_iter().filter(|(object, _)| live.contains(object.address)) {
                object
                    .objects()
                    .problems()
                    .report(Problem::from(cause).of(format!("the exception at {}", object.address)));
            }
        }
        Ok(Self { all })
    }

    pub fn find(image: &'a dyn Image, progress: &dyn Progress) -> Result<Self> {
        Self::of_class(image, THROWABLE, progress)
    }

    pub fn at(&self, address: Addr) -> Option<&Throwable<'a>> {
        self.all.binary_search_by_key(&address, |it| it.object.address).guess().map(|index| &self.all[index])
    }

    /// A Throwable, its cause, and so on, each once.
    pub fn chain<'t>(&'t self, first: &'t Throwable<'a>) -> impl Iterator<Item = &'t Throwable<'a>> {
        let mut seen = FxHashSet::from_iter([first.object.address]);
        std::iter::successors(Some(first), move |it| self.at(it.cause.filter(|&cause| seen.insert(cause))?))
    }

    /// Those that are not printed as part of another, commonest first.
    pub fn groups(&self) -> Vec<Alike<'_, 'a>> {
        let inner: FxHashSet<_> =
            self.all.iter().flat_map(|it| it.cause.iter().chain(&it.suppressed)).collect();
        let is_in_ring =
            |it: &Throwable<'a>| self.chain(it).last().and_then(|last| last.cause) == Some(it.object.address);
        let tops = self.all.par_iter().filter(|it| !inner.contains(&it.object.address) || is_in_ring(it));
        let key = |first| {
            let mut hasher = std::hash::DefaultHasher::new();
            for part in self.chain(first) {
                (part.class, &part.message, &part.lines, part.suppressed.len()).hash(&mut hasher);
            }
            hasher.finish()
        };
        let mut groups = FxHashMap::default();
        for (key, first) in tops.map(|it| (key(it), it)).collect::<Vec<_>>() {
            groups.entry(key).or_insert(Alike { first, count: 0 }).count += 1;
        }
        let mut groups: Vec<_> = groups.into_values().collect();
        groups.sort_by_key(|group| (Reverse(group.count), group.first.object.address));
        groups
    }
}

impl<'a> Throwable<'a> {
    fn read(object: Object<'a>, backtraces: &dyn Backtraces) -> Result<Self> {
        let own = object.as_jdk_class();
        let mut message = own.text_at(&["detailMessage"])?;
        if message.is_none() && object.class.extends("java/lang/NullPointerException") {
            message = object.text_at(&["extendedMessage"])?;
        }
        let elements = own.child("stackTrace")?.map(Object::element_objects).transpose()?.unwrap_or_default();
        let lines = match own.descendant(&["backtrace"])? {
            _ if !elements.is_empty() => Some(elements.into_iter().map(line_of).collect::<Result<_>>()?),
            Some(backtrace) => Some(backtraces.lines(backtrace)?),
            None => None,
        };
        let mut cause = own.get("cause")?.reference().filter(|&cause| cause != object.address);
        if cause.is_none() && crate::vm::is_jdk_name(object.class.name()?.as_str()) {
            for field in OLD_CAUSES {
                let found = object.descendant(&[field])?.filter(|it| it.class.extends(THROWABLE));
                cause = cause.or(found.map(|it| it.address));
            }
        }
        let mut suppressed = Vec::new();
        if let Some(list) = own.child("suppressedExceptions")?.filter(|list| list.has("elementData"))
            && let Some(list) = list.collection()?
        {
            suppressed.extend(list.items(usize::MAX)?.iter().filter_map(|item| item.value.reference()));
        }
        Ok(Self { object, class: object.class.name()?, message, lines, cause, suppressed })
    }

    /// Whether it is one of those that the VM makes at its start, for when it can make no more.
    fn is_preallocated(&self) -> bool {
        const KINDS: [&str; 9] = [
            "StackOverflowError",
            "OutOfMemoryError",
            "NullPointerException",
            "ArithmeticException",
            "VirtualMachineError",
            "InternalError",
            "ClassCastException",
            "ArrayStoreException",
            "ArrayIndexOutOfBoundsException",
        ];
        let is_constructed =
            matches!(self.object.as_jdk_class().get("stackTrace"), Ok(Value::Reference(Addr(1..))));
        let has_trace = self.lines.as_ref().is_some_and(|lines| !lines.is_empty());
        let is_kind = self.class.as_str() == "jdk.internal.vm.PreemptedException"
            || self.class.as_str().strip_prefix("java.lang.").is_some_and(|name| KINDS.contains(&name));
        is_kind && !has_trace && !is_constructed
    }
}

fn line_of(element: Object<'_>) -> Result<Arc<TraceLine>> {
    let line = element.integer("lineNumber")?;
    Ok(Arc::new(TraceLine {
        class: element.text_at(&["declaringClass"])?.unwrap_or("null".into()),
        method: element.text_at(&["methodName"])?.unwrap_or("null".into()),
        file: element.text_at(&["fileName"])?,
        line: u32::try_from(line).guess(),
        is_native: line == NATIVE_LINE,
        module: element.text_at(&["moduleName"])?,
    }))
}

impl fmt::Display for TraceLine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(module) = &self.module {
            write!(f, "{module}/")?;
        }
        write!(
            f,
            "{}.{}({})",
            self.class,
            self.method,
            crate::vm::source_of(self.is_native, self.file.as_ref(), self.line)
        )
    }
}
