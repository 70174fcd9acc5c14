//! A loader's Metaspace: one arena with one chunk, in a node of its own.

use super::memory::Area;
use super::{Jvm, Release};

const CHUNK: u64 = 4096;
const USED: u64 = 512;
/// Level 10, which is 4 KB, and in use.
const LEVEL_AND_STATE: u64 = 0x01_0a;

impl Jvm {
    /// Gives a `ClassLoaderMetaspace`.
    pub(super) fn new_metaspace(&mut self) -> u64 {
        let base = self.memory.allocate(Area::Metaspace, CHUNK);
        let node = self.memory.add_words(Area::CHeap, &[0, base, CHUNK, 0, 0]);
        let mut chunk = base;
        if self.release == Release::Jdk14 {
            for (index, word) in (0..).zip([CHUNK / 8, 0, 0, node, base + USED]) {
                self.memory.set_word(base + 8 * index, word);
            }
        } else {
            chunk =
                self.memory.add_words(Area::CHeap, &[base, USED / 8, CHUNK / 8, LEVEL_AND_STATE, node, 0, 0]);
        }
        let mut holder_of = |member| {
            let holder = self.memory.allocate(Area::CHeap, 128);
            self.memory.set_word(holder, member);
            holder
        };
        let arena = holder_of(chunk);
        holder_of(arena)
    }
}
