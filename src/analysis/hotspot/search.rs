//! Every copy of a text: in arrays, in Strings and in Symbols.

use crate::error::{Fault, bail};
use crate::layout::{ArrayShape, BasicType, Shape};
use crate::model::hotspot::HotSpot;
use crate::model::{Among, ClassKind, Found, Gap, Image, Visitor, gather, gather_with, instances, scan};
use crate::oops::Java;
use crate::target::{Memory, Target};
use crate::vm::Vm;
use crate::vm::tables::{SymbolTable, Table};
use crate::{Addr, Harmless, Progress, Result, Text, parallel};
use memchr::memmem::Finder;
use rayon::prelude::*;
use serde::Serialize;
use std::ops::Range;

/// A large array is searched this much at a time.
const CHUNK: u64 = 256 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum Encoding {
    #[serde(rename = "Latin-1")]
    Latin1,
    #[serde(rename = "UTF-8")]
    Utf8,
    #[serde(rename = "UTF-16")]
    Utf16,
}

/// A text in each encoding that Java code may hold it in.
pub struct Needle {
    pub text: Text,
    forms: Vec<(Encoding, Finder<'static>)>,
    shortest: u64,
}

#[derive(Clone, Copy)]
pub struct Hit {
    pub array: Addr,
    /// Of the first match, in bytes from element 0.
    pub offset: u64,
    pub encoding: Encoding,
}

/// Both in address order.
#[derive(Default)]
pub struct Copies {
    pub arrays: Vec<Hit>,
    /// Each String, and its array.
    pub strings: Vec<(Addr, Addr)>,
}

impl Needle {
    pub fn new(text: &str) -> Self {
        let latin1 = text.chars().map(|c| u8::try_from(c).guess()).collect::<Option<Vec<_>>>();
        let utf8 = (!text.is_ascii()).then(|| text.as_bytes().to_vec());
        let utf16 = Some(text.encode_utf16().flat_map(u16::to_le_bytes).collect());
        let forms = [(Encoding::Latin1, latin1), (Encoding::Utf8, utf8), (Encoding::Utf16, utf16)];
        let forms = forms
            .into_iter()
            .filter_map(|(encoding, bytes)| Some((encoding, Finder::new(&bytes?).into_owned())));
        let forms: Vec<_> = forms.collect();
        let shortest = forms.iter().map(|(_, finder)| finder.needle().len() as u64).min().unwrap_or(0);
        Self { text: text.into(), forms, shortest }
    }

    /// The text's length in bytes.
    pub fn length_in(&self, encoding: Encoding) -> u64 {
        self.forms
            .iter()
            .find(|(own, _)| *own == encoding)
            .map_or(0, |(_, finder)| finder.needle().len() as u64)
    }

    /// The first match in `bytes`. In a `char[]`, only whole characters match.
    #[inline]
    fn find(&self, bytes: &[u8], is_chars: bool) -> Option<(Encoding, usize)> {
        self.forms.iter().find_map(|(encoding, finder)| {
            let found = match (is_chars, encoding) {
                (false, _) => finder.find(bytes),
                (true, Encoding::Utf16) => {
                    let next = |&at: &usize| finder.find(&bytes[at + 1..]).map(|more| at + 1 + more);
                    std::iter::successors(finder.find(bytes), next).find(|at| at % 2 == 0)
                }
                (true, _) => None,
            };
            Some((*encoding, found?))
        })
    }

    /// Every match in what a core holds, whatever it is part of.
    pub fn in_raw_bytes(&self, target: &Target) -> Vec<(Addr, Encoding)> {
        let mut found = Vec::new();
        for (start, bytes) in target.held() {
            for (encoding, finder) in &self.forms {
                found.extend(finder.find_iter(bytes).map(|at| (start + at as u64, *encoding)));
            }
        }
        found.sort_by_key(|&(address, _)| address);
        found
    }

    /// The first match in memory of any length.
    fn find_in(
        &self,
        memory: &Memory,
        start: Addr,
        length: u64,
        is_chars: bool,
    ) -> Result<Option<(Encoding, u64)>, Fault> {
        let overlap = 4 * self.shortest;
        let mut buffer = vec![0; length.min(CHUNK + overlap) as usize];
        for offset in (0..length).step_by(CHUNK as usize) {
            let part = &mut buffer[..(length - offset).min(CHUNK + overlap) as usize];
            memory.copy(start + offset, part)?;
            if let Some((encoding, at)) = self.find(part, is_chars) {
                return Ok(Some((encoding, offset + at as u64)));
            }
        }
        Ok(None)
    }

    /// The `byte[]` and `char[]` that hold the text, and the Strings that use them.
    pub fn in_heap(&self, hotspot: &HotSpot, progress: &dyn Progress) -> Result<Copies> {
        let java = hotspot.jvm.java()?;
        let of = |element| {
            java.classes.iter().find_map(|class| match class.shape() {
                Shape::Array(shape) if shape.element == element => {
                    Some(ArrayClass { index: class.index()?, shape })
                }
                _ => None,
            })
        };
        let (Some(bytes), Some(chars), Some(string)) =
            (of(BasicType::Byte), of(BasicType::Char), java.classes.well_known("String")?.index())
        else {
            bail!("the JVM's list of classes is damaged: it lacks byte[], char[] or String");
        };
        let make = || Searcher {
            needle: self,
            java,
            bytes,
            chars,
            string,
            hits: Vec::new(),
            strings: Strings::default(),
        };
        let mut arrays = Vec::new();
        let mut lost = Vec::new();
        let mut runs = Vec::new();
        scan(hotspot, Among::AllAndDead, progress, make, |searcher| {
            for hit in searcher.hits {
                match hit {
                    Ok(hit) => arrays.push(hit),
                    Err(fault) => lost.push(Gap::unreadable(fault)),
                }
            }
            runs.push(searcher.strings);
            Ok(())
        })?;
        java.vm().problems().report_all(&lost);

        // Only the Strings that point near a hit are read again.
        let mut near = Neighbourhoods::default();
        arrays.iter().for_each(|hit| near.add(hit.array));
        let runs: Vec<_> =
            runs.into_iter().filter(|run| run.arrays.meet(&near)).map(|run| run.range).collect();
        let pick = |object: Found<'_>, found: &mut Vec<(Addr, Addr)>| {
            let array = (object.class == string).then(|| array_of(java, &object));
            let array = array.filter(|array| arrays.binary_search_by_key(array, |hit| hit.array).is_ok());
            // The bytes may match in an encoding that is not the String's.
            let holds_it = |_: &Addr| {
                // The array was met by the walk, so it can be read. A dead String's may have become
                // another's.
                java.string(object.address).guess().is_some_and(|it| it.as_str().contains(self.text.as_str()))
            };
            if let Some(array) = array.filter(holds_it) {
                found.push((object.address, array));
            }
        };
        let mut strings = Vec::new();
        gather_with(
            hotspot,
            Among::Within(&runs),
            &(),
            pick,
            |found| found,
            |found| {
                strings.extend(found);
                Ok(())
            },
        )?;
        Ok(Copies { arrays, strings })
    }

    /// The same through the model alone, which takes two whole walks.
    pub fn in_image(&self, image: &dyn Image, progress: &dyn Progress) -> Result<Copies> {
        let objects = image.objects()?;
        let mut copies = Copies::default();
        let pick = |found: Found<'_>, hits: &mut Vec<Hit>| {
            let array = crate::Object { class: objects.class(found.class), address: found.address };
            if let ClassKind::Array(element @ (BasicType::Byte | BasicType::Char)) = array.class.kind()
                && let Some(bytes) = objects.problems().tolerate(objects.elements(array, u32::MAX))
                && let Some((encoding, offset)) = self.find(&bytes, element == BasicType::Char)
            {
                hits.push(Hit { array: found.address, offset: offset as u64, encoding });
            }
        };
        gather(image, progress, pick, |hits| {
            copies.arrays.extend(hits);
            Ok(())
        })?;
        let holds_it = |string: &crate::Object<'_>| {
            let data = objects.problems().tolerate(objects.string(string.address, 0))??;
            copies.arrays.binary_search_by_key(&data.array, |hit| hit.array).guess()?;
            objects
                .problems()
                .tolerate(string.text())?
                .as_str()
                .contains(self.text.as_str())
                .then_some((string.address, data.array))
        };
        copies.strings = instances(image, |class| class.kind() == ClassKind::String, progress)?
            .par_iter()
            .filter_map(holds_it)
            .collect();
        Ok(copies)
    }

    /// The Symbols that hold the text, in address order.
    pub fn symbols(&self, vm: &Vm) -> Result<Vec<Addr>> {
        let table = SymbolTable::find(vm)?;
        let mut symbols = Vec::new();
        table.verify(vm)?;
        let encoded = simd_cesu8::mutf8::encode(self.text.as_str());
        let finder = Finder::new(&encoded);
        let work = |(part, buckets): (&Table, _)| {
            let entries = part.entries(vm.memory(), buckets);
            let mut found = entries.lost.into_iter().map(Err).collect::<Result<Vec<Addr>>>()?;
            for entry in entries.found {
                let symbol = table.symbol(vm, part, entry)?;
                if finder.find(&vm.symbols.bytes(vm.memory(), symbol)?).is_some() {
                    found.push(symbol);
                }
            }
            Ok(found)
        };
        parallel::in_order(Table::pieces(&table.tables), work, |found: Result<_>| {
            found.map(|it| symbols.extend(it))
        })?;
        symbols.sort_unstable();
        Ok(symbols)
    }
}

/// Some megabytes of the heap, and others that happen to share their bits.
#[derive(Default)]
struct Neighbourhoods([u64; 32]);

impl Neighbourhoods {
    #[inline]
    fn add(&mut self, at: Addr) {
        let megabyte = (at.0 >> 20) as usize;
        self.0[megabyte / 64 % 32] |= 1 << (megabyte % 64);
    }

    fn meet(&self, other: &Self) -> bool {
        self.0.iter().zip(other.0).any(|(own, other)| own & other != 0)
    }
}

/// Where one job's Strings are, and where their arrays are.
#[derive(Default)]
struct Strings {
    range: Range<Addr>,
    arrays: Neighbourhoods,
}

#[inline]
fn array_of(java: Java<'_>, string: &Found<'_>) -> Addr {
    let references = &java.vm().references;
    references
        .decode(java.vm().memory(), string.uint(java.string_value_offset(), references.size))
        // A dead String's reference may be stale.
        .guess()
        .unwrap_or_default()
}

#[derive(Clone, Copy)]
struct ArrayClass {
    index: u32,
    shape: ArrayShape,
}

struct Searcher<'a> {
    needle: &'a Needle,
    java: Java<'a>,
    bytes: ArrayClass,
    chars: ArrayClass,
    /// The index of its class.
    string: u32,
    hits: Vec<Result<Hit, Fault>>,
    strings: Strings,
}

impl Searcher<'_> {
    fn search(&mut self, array: &Found<'_>, shape: ArrayShape) {
        let vm = self.java.vm();
        let is_chars = shape.element == BasicType::Char;
        let start = shape.offset_of(0);
        let end = shape.offset_of(array.uint(vm.format.size(), 4) as u32);
        let found = match array.bytes.get(start as usize..end as usize) {
            _ if end - start < self.needle.shortest => return,
            Some(contents) => {
                Ok(self.needle.find(contents, is_chars).map(|(encoding, at)| (encoding, at as u64)))
            }
            None => self.needle.find_in(vm.memory(), array.address + start, end - start, is_chars),
        };
        match found {
            Ok(Some((encoding, offset))) => {
                self.hits.push(Ok(Hit { array: array.address, offset, encoding }))
            }
            Ok(None) => {}
            Err(fault) => self.hits.push(Err(fault)),
        }
    }
}

impl Visitor for Searcher<'_> {
    fn job_size(&self) -> u64 {
        4 << 20
    }

    #[inline(always)]
    fn object(&mut self, object: Found<'_>) {
        if object.class == self.string {
            let first = self.strings.range.start.non_null().unwrap_or(object.address);
            self.strings.range = first..object.address + object.size;
            self.strings.arrays.add(array_of(self.java, &object));
        } else if object.class == self.bytes.index {
            self.search(&object, self.bytes.shape);
        } else if object.class == self.chars.index {
            self.search(&object, self.chars.shape);
        }
    }
}
