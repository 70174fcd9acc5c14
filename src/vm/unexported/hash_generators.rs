//! The state of the generators behind identity hashes. None of it is exported.
//!
//! `Thread::_hashStateX` to `_hashStateW` (runtime/thread.hpp, every release) are found as the seeds that a
//! thread starts with. `os::_rand_seed` (runtime/os.cpp) and `GVars` (runtime/synchronizer.cpp) are known
//! only by their symbols.

use super::LARGEST_TYPE;
use crate::error::failure;
use crate::layout::{HashStrategy, Xorshift, next_random};
use crate::vm::{JavaThread, Vm, quirks};
use crate::{Addr, Harmless, Result};
use std::ops::Range;

pub struct Generators<'a> {
    vm: &'a Vm,
    pub flag: i64,
    pub strategy: HashStrategy,
    /// The offset of the xorshift's state in a thread.
    state_offset: Option<u64>,
    /// The state that all threads share, if the strategy has one.
    pub shared: Option<Result<u32>>,
}

impl<'a> Generators<'a> {
    pub fn find(vm: &'a Vm) -> Result<Self> {
        let flag = vm.flag_number("hashCode").ok_or(crate::Error::Missing("the flag hashCode".into()))?;
        let strategy = HashStrategy::from_flag(flag);
        let variable = |name: &str| -> Result<Range<Addr>> {
            let found = vm.private_symbol(name);
            found.ok_or_else(|| {
                failure!(
                    "the shared generator is known only by a symbol, and libjvm.so is absent or stripped"
                )
            })
        };
        let address = match strategy {
            HashStrategy::GlobalRandom => Some(variable("_ZN2os10_rand_seedE").map(|seed| seed.start)),
            HashStrategy::Counter => {
                let counter =
                    |all: Range<Addr>| all.start + quirks::hash_counter_offset(vm, all.end - all.start);
                Some(variable("_ZL5GVars").map(counter))
            }
            _ => None,
        };
        let shared = address.map(|address| Ok(vm.memory().u32(address?)?));
        Ok(Self { vm, flag, strategy, state_offset: state_offset(vm)?, shared })
    }

    pub fn state(&self, thread: &JavaThread) -> Result<Xorshift> {
        let offset = self
            .state_offset
            .ok_or_else(|| failure!("every thread has made a hash, so their generators cannot be found"))?;
        state_at(self.vm, thread.address + offset)
    }

    /// The hashes that `thread` would make next, if the state decides them.
    pub fn next(&self, thread: &JavaThread, count: usize) -> Result<Option<Vec<u32>>> {
        let shared = self.shared.clone().transpose()?.unwrap_or(0);
        let outputs: Box<dyn Iterator<Item = u32>> = match self.strategy {
            HashStrategy::MixedAddress | HashStrategy::Address => return Ok(None),
            HashStrategy::One => Box::new(std::iter::repeat(1)),
            HashStrategy::GlobalRandom => {
                Box::new(std::iter::successors(Some(shared), |&seed| Some(next_random(seed))).skip(1))
            }
            HashStrategy::Counter => Box::new((1..).map(move |step| shared.wrapping_add(step))),
            HashStrategy::ThreadXorshift => Box::new(self.state(thread)?),
        };
        Ok(Some(outputs.take(count).map(|output| self.vm.format.mark.identity_hash(output)).collect()))
    }
}

/// Most threads never make a hash, so some thread still has the well-known seeds.
fn state_offset(vm: &Vm) -> Result<Option<u64>> {
    let size = vm.structs.size("Thread")?.min(LARGEST_TYPE);
    for thread in vm.threads()? {
        for offset in (0..size).step_by(size_of::<u32>()) {
            if state_at(vm, thread.address + offset).guess().is_some_and(|state| state.is_unused()) {
                return Ok(Some(offset));
            }
        }
    }
    Ok(None)
}

fn state_at(vm: &Vm, at: Addr) -> Result<Xorshift> {
    let word = |index: u64| vm.memory().u32(at + 4 * index);
    Ok(Xorshift { w: word(0)?, x: word(1)?, y: word(2)?, z: word(3)? })
}
