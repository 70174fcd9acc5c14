//! The words of a library's writable data, which is all that a stripped library tells of its variables.

use super::may_be_malloced;
use crate::target::{Memory, Module};
use crate::{Addr, Harmless, Result};

#[derive(Clone, Copy)]
pub struct Variable {
    pub address: Addr,
    pub value: Addr,
}

pub struct Variables<'a> {
    memory: &'a Memory,
    library: &'a Module,
    /// Those that are not zero, in address order.
    pub words: Vec<Variable>,
}

impl<'a> Variables<'a> {
    pub fn read(memory: &'a Memory, library: &'a Module) -> Result<Self> {
        let word = memory.word_size();
        let mut words = Vec::new();
        for range in library.data() {
            let start = Addr(range.start.0.next_multiple_of(word));
            for (index, value) in (0..).zip(memory.pointers(start, (range.end - start) / word)?) {
                if !value.is_null() {
                    words.push(Variable { address: start + index * word, value });
                }
            }
        }
        Ok(Self { memory, library, words })
    }

    pub fn values(&self) -> impl Iterator<Item = Addr> {
        self.words.iter().map(|variable| variable.value)
    }

    /// The values that could point into the C heap, sorted, each once.
    pub fn malloc_pointers(&self) -> Vec<Addr> {
        self.malloced_among(self.values())
    }

    /// The same, with the pointer in word `index` of each thing that they point at.
    pub fn malloc_pointers_and_members(&self, index: u64) -> Vec<Addr> {
        let direct = self.malloc_pointers();
        let members = direct.iter().filter_map(|&object| self.memory.pointer_in(object, index).guess());
        self.malloced_among(members.chain(direct.iter().copied()))
    }

    fn malloced_among(&self, words: impl Iterator<Item = Addr>) -> Vec<Addr> {
        let mut pointers: Vec<_> =
            words.filter(|&word| may_be_malloced(self.memory, self.library, word)).collect();
        pointers.sort_unstable();
        pointers.dedup();
        pointers
    }
}
