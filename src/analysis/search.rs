//! Every copy of a text: in arrays, in Strings and in Symbols.

use super::{Among, Progress, Walked, gather_with};
use crate::heap::{Found, Heap};
use crate::layout::{BasicType, Shape};
use crate::target::{Memory, Target};
use crate::vm::Vm;
use crate::vm::tables::{SymbolTable, Table};
use crate::{Addr, Result, Text, parallel};
use memchr::memmem::Finder;
use serde::Serialize;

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

impl Needle {
    pub fn new(text: &str) -> Self {
        let latin1 = text.chars().map(|c| u8::try_from(c).ok()).collect::<Option<Vec<_>>>();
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
            .find(|form| form.0 == encoding)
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
    pub fn find_in(
        &self,
        memory: &Memory,
        start: Addr,
        length: u64,
        is_chars: bool,
    ) -> Result<Option<(Encoding, u64)>> {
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

    /// The `byte[]` and `char[]` that hold the text, in address order.
    pub fn arrays(&self, heap: &Heap<'_>, progress: &dyn Progress) -> Result<Walked<Vec<Hit>>> {
        let vm = heap.java.vm();
        let of = |element| {
            let mut classes = heap.java.classes.iter();
            classes.find_map(|class| match class.shape() {
                Shape::Array(shape) if shape.element == element => Some((class.index()?, shape)),
                _ => None,
            })
        };
        let (Some((bytes, byte_shape)), Some((chars, char_shape))) =
            (of(BasicType::Byte), of(BasicType::Char))
        else {
            return Ok(Walked { result: Vec::new(), gaps: Vec::new() });
        };
        let (least_size, length_offset) = (byte_shape.offset_of(0) + self.shortest, vm.format.size());
        let pick = |object: Found<'_>, hits: &mut Vec<Result<Hit>>| {
            if (object.class != bytes && object.class != chars) || object.size < least_size {
                return;
            }
            let (shape, is_chars) =
                if object.class == chars { (char_shape, true) } else { (byte_shape, false) };
            let (start, end) = (shape.offset_of(0), shape.offset_of(object.uint(length_offset, 4) as u32));
            let found = match object.bytes.get(start as usize..end as usize) {
                Some(contents) => {
                    Ok(self.find(contents, is_chars).map(|(encoding, at)| (encoding, at as u64)))
                }
                None => self.find_in(vm.memory(), object.address + start, end - start, is_chars),
            };
            let hit = |(encoding, offset)| Hit { array: object.address, offset, encoding };
            hits.extend(found.map(|found| found.map(hit)).transpose());
        };
        let (mut result, mut lost) = (Vec::new(), Vec::new());
        let mut gaps = gather_with(heap, Among::AllAndDead, progress, (pick, |hits| hits), |hits| {
            for hit in hits {
                match hit {
                    Ok(hit) => result.push(hit),
                    Err(crate::Error::Unreadable(fault)) => lost.push(crate::heap::Gap::unreadable(fault)),
                    Err(error) => return Err(error),
                }
            }
            Ok(())
        })?;
        gaps.extend(lost);
        Ok(Walked { result, gaps })
    }

    /// The Strings that hold the text, each with its array, in address order.
    pub fn strings(
        &self,
        heap: &Heap<'_>,
        arrays: &[Hit],
        progress: &dyn Progress,
    ) -> Result<Vec<(Addr, Addr)>> {
        let (java, vm, mut strings) = (heap.java, heap.java.vm(), Vec::new());
        let (Some(first), Some(last)) = (arrays.first(), arrays.last()) else { return Ok(strings) };
        let (class, offset) = (java.classes.well_known("String")?.index(), java.string_value_offset());
        let pick = |object: Found<'_>, found: &mut Vec<(Addr, Addr)>| {
            if Some(object.class) != class {
                return;
            }
            let array = vm
                .references
                .decode(vm.memory(), object.uint(offset, vm.references.size))
                .unwrap_or_default();
            if (first.array..=last.array).contains(&array)
                && arrays.binary_search_by_key(&array, |hit| hit.array).is_ok()
            {
                // The bytes may match in an encoding that is not the String's.
                let holds_it =
                    java.string(object.address).is_ok_and(|text| text.as_str().contains(self.text.as_str()));
                found.extend(holds_it.then_some((object.address, array)));
            }
        };
        // The search for arrays has told of the gaps.
        gather_with(heap, Among::AllAndDead, progress, (pick, |found| found), |found| {
            strings.extend(found);
            Ok(())
        })?;
        Ok(strings)
    }

    /// The Symbols that hold the text, in address order.
    pub fn symbols(&self, vm: &Vm) -> Result<Vec<Addr>> {
        let (table, mut symbols) = (SymbolTable::find(vm)?, Vec::new());
        let encoded = simd_cesu8::mutf8::encode(self.text.as_str());
        let finder = Finder::new(&encoded);
        let work = |(part, buckets): (&Table, _)| {
            let entries = part.entries(vm.memory(), buckets);
            let mut found = entries.lost.into_iter().map(Err).collect::<Result<Vec<Addr>>>()?;
            for entry in entries.found {
                let symbol = table.symbol(vm, part, entry)?;
                found.extend(finder.find(&vm.symbols.bytes(vm.memory(), symbol)?).map(|_| symbol));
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
