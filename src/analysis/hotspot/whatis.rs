//! What lies at an address.

use crate::error::{Absence, Fault};
use crate::heap::{Heap, Place, Role};
use crate::native;
use crate::oops::Object;
use crate::vm::tables::{SymbolTable, Table};
use crate::vm::{JavaThread, Method, Vm};
use crate::{Addr, Harmless, Result, Text};
use serde::Serialize;
use std::cell::OnceCell;

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    File,
    Native,
    Unmapped,
    Unknown,
    Compressed,
    Object,
    Inside,
    Metadata,
    Free,
    Damaged,
    Class,
    Thread,
    Stack,
    Code,
    Library,
    Method,
    Symbol,
}

#[derive(Clone, Serialize)]
pub struct Explanation {
    pub kind: Kind,
    /// It completes "this address is …".
    pub description: String,
}

fn is(kind: Kind, description: impl Into<String>) -> Option<Explanation> {
    Some(Explanation { kind, description: description.into() })
}

pub struct Explainer<'a> {
    heap: &'a Heap<'a>,
    vm: &'a Vm,
    /// Every Symbol's address, sorted.
    symbols: OnceCell<Vec<Addr>>,
}

fn signature(method: &Method) -> String {
    format!("{}.{}{}", method.class_name, method.name, method.descriptor)
}

impl<'a> Explainer<'a> {
    pub fn new(heap: &'a Heap<'a>) -> Self {
        Self { heap, vm: heap.java.vm(), symbols: OnceCell::new() }
    }

    pub fn explain(&self, at: Addr) -> Explanation {
        let places = [Self::in_heap, Self::class, Self::thread, Self::code, Self::library, Self::method];
        let known = places.into_iter().find_map(|test| self.vm.problems().tolerate(test(self, at)).flatten());
        let known = known.or_else(|| self.symbol(at).guess().flatten());
        known.unwrap_or_else(|| {
            let file = self.vm.target.mapping_at(at).map(|mapping| {
                (Text::from(mapping.path.as_path()), at - mapping.range.start + mapping.offset)
            });
            let (kind, description) = match (self.vm.memory().u8(at), file) {
                (_, Some((path, offset))) => {
                    (Kind::File, format!("in the mapped file {path}, at offset {offset:#x}"))
                }
                (Ok(_), _) => (
                    Kind::Native,
                    "in native memory: the C heap, class metadata or the VM's own tables".into(),
                ),
                (Err(Fault { why: Absence::Unmapped, .. }), _) => (Kind::Unmapped, "not mapped".into()),
                (Err(Fault { why: Absence::NotDumped, .. }), _) => {
                    (Kind::Native, "in memory that was reserved, and is not in the core".into())
                }
                (Err(fault), _) => (Kind::Unknown, format!("unknown: {}", fault.why)),
            };
            Explanation { kind, description }
        })
    }

    /// The same for a word that may be no address at all.
    pub fn explain_word(&self, word: Addr) -> Option<Explanation> {
        let address = self.vm.references.canonical(self.vm.memory(), word);
        let direct = native::may_be_address(word)
            .then(|| self.explain(address))
            .filter(|it| it.kind != Kind::Unmapped);
        let is_vague = direct.as_ref().is_none_or(|it| matches!(it.kind, Kind::Free | Kind::Native));
        let narrow = self.vm.references.narrow.filter(|_| is_vague && native::may_be_address(word));
        let halves = narrow
            .into_iter()
            .flat_map(|narrow| [word.0 as u32, (word.0 >> 32) as u32].map(|half| narrow.expand(half)));
        let objects = halves.filter_map(|at| match self.heap.locate(at) {
            Ok(Some(Place::Object(object))) if object.address == at => {
                Some(format!("{at} {}", object.model().describe().guess()?))
            }
            _ => None,
        });
        match objects.collect::<Vec<_>>().join(", and ") {
            found if found.is_empty() => direct,
            found => is(Kind::Compressed, format!("compressed: {found}")),
        }
    }

    fn in_heap(&self, at: Addr) -> Result<Option<Explanation>> {
        let Some(place) = self.heap.locate(at)? else { return Ok(None) };
        let space = self.heap.space_at(at).filter(|space| space.role != Role::Free);
        let within = space.map_or("the heap".into(), |space| format!("the heap ({})", space.name));
        Ok(match place {
            Place::Object(object) if object.address == at => {
                let kind = if self.heap.java.is_string(object.class) { "java.lang.String " } else { "" };
                is(Kind::Object, format!("{kind}{}, in {within}", object.model().describe()?))
            }
            Place::Object(object) => {
                let offset = at - object.address;
                let start = object.address;
                is(
                    Kind::Inside,
                    format!(
                        "{offset} bytes into {} at {start}{}, in {within}",
                        object.model().describe()?,
                        part_of(object, offset)?
                    ),
                )
            }
            Place::Other(..) if let Some(metadata) = self.class(at)?.or(self.method(at)?) => Some(metadata),
            Place::Other(what, start) => {
                is(Kind::Metadata, format!("in the VM's {what} at {start}, in {within}"))
            }
            Place::Tlab(thread) => is(
                Kind::Free,
                format!("unused room in the allocation buffer of {}, in {within}", self.name(thread)),
            ),
            Place::Free => is(Kind::Free, format!("unused room in {within}")),
            Place::Damaged(start) => {
                is(Kind::Damaged, format!("behind the unreadable header at {start}, in {within}"))
            }
        })
    }

    fn name(&self, thread: &JavaThread) -> String {
        self.vm
            .problems()
            .tolerate(self.heap.java.thread_name(thread))
            .map_or(format!("the thread at {}", thread.address), |name| format!("thread \"{name}\""))
    }

    fn class(&self, at: Addr) -> Result<Option<Explanation>> {
        let Some(class) = self.heap.java.classes.loaded_at(at) else { return Ok(None) };
        Ok(is(Kind::Class, format!("the VM's class {}", class.source_name()?)))
    }

    fn thread(&self, at: Addr) -> Result<Option<Explanation>> {
        let size = self.vm.java_thread_size()?;
        Ok(self.vm.threads()?.iter().find_map(|thread| match at - thread.address {
            0 => is(Kind::Thread, format!("the VM's record of {}", self.name(thread))),
            offset if offset < size => {
                is(Kind::Thread, format!("{offset} bytes into the VM's record of {}", self.name(thread)))
            }
            _ if thread.stack.contains(&at) => {
                is(Kind::Stack, format!("in the stack of {}", self.name(thread)))
            }
            _ => None,
        }))
    }

    fn code(&self, at: Addr) -> Result<Option<Explanation>> {
        let cache = self.vm.code_cache()?;
        if cache.is_interpreter(at) {
            return Ok(is(Kind::Code, "in the interpreter"));
        }
        let Some(blob) = cache.blob_at(at)? else {
            return Ok(if cache.contains(at) { is(Kind::Code, "free room in the code cache") } else { None });
        };
        let what = match &blob.compiled {
            Some(compiled) => format!("the compiled code of {}", signature(self.vm.method(compiled.method)?)),
            None => format!("the generated code \"{}\"", blob.name),
        };
        Ok(is(
            Kind::Code,
            if blob.code.contains(&at) {
                format!("{} bytes into {what}", at - blob.code.start)
            } else {
                format!("in the data of {what}")
            },
        ))
    }

    fn library(&self, at: Addr) -> Result<Option<Explanation>> {
        let target = &self.vm.target;
        Ok(target.library_at(at).and_then(|library| match library.symbol_at(target, at) {
            Some((name, start)) => {
                is(Kind::Library, format!("{name}+{:#x} in {}", at - start, library.name()))
            }
            None => is(Kind::Library, format!("{}+{:#x}", library.name(), at - library.module.bias)),
        }))
    }

    fn method(&self, at: Addr) -> Result<Option<Explanation>> {
        Ok(self
            .vm
            .listed_method(at)
            .and_then(|method| is(Kind::Method, format!("the method {}", signature(method)))))
    }

    fn symbol(&self, at: Addr) -> Result<Option<Explanation>> {
        let vm = self.vm;
        let memory = self.vm.memory();
        let all = || {
            let Ok(table) = SymbolTable::find(vm) else { return Vec::new() };
            let symbols = Table::pieces(&table.tables).flat_map(|(part, buckets)| {
                let entries = part.entries(memory, buckets).found;
                let table = &table;
                entries.into_iter().filter_map(move |entry| table.symbol(vm, part, entry).guess())
            });
            let mut symbols: Vec<_> = symbols.collect();
            symbols.sort_unstable();
            symbols
        };
        // Listing every Symbol is worth it only for bytes that look like one.
        if vm.symbols.bytes(memory, at)?.contains(&0)
            || self.symbols.get_or_init(all).binary_search(&at).is_err()
        {
            return Ok(None);
        }
        Ok(is(Kind::Symbol, format!("the Symbol {}", vm.symbol(at)?.quoted(200))))
    }
}

/// The field or element at an offset in an object.
fn part_of(object: Object<'_>, offset: u64) -> Result<String> {
    let vm = object.java.vm();
    let fields = object.class.instance_fields()?;
    let field = fields
        .iter()
        .find(|(_, field)| offset.wrapping_sub(field.offset) < field.kind.size(vm.references.size));
    Ok(match (object.array()?, field) {
        (Some((shape, length)), _) if (shape.offset_of(0)..shape.offset_of(length)).contains(&offset) => {
            format!(" (element {})", (offset - shape.offset_of(0)) >> shape.log2_element_size)
        }
        (_, Some((_, field))) => format!(" (field {})", field.name),
        _ if offset < vm.format.size() => " (header)".into(),
        _ => String::new(),
    })
}
