//! What has been read at some addresses, for all threads. Most lookups take no lock.

use crate::Addr;
use std::hash::BuildHasher;
use std::sync::OnceLock;

const SLOTS: usize = 1 << 11;

type Slot<T> = OnceLock<Box<(Addr, T)>>;

pub struct AddrCache<T> {
    /// Each slot keeps the first that comes to it.
    first: Box<[Slot<T>]>,
    later: elsa::sync::FrozenMap<Addr, Box<T>>,
}

impl<T> Default for AddrCache<T> {
    fn default() -> Self {
        Self { first: (0..SLOTS).map(|_| OnceLock::new()).collect(), later: elsa::sync::FrozenMap::new() }
    }
}

impl<T> AddrCache<T> {
    fn slot(&self, address: Addr) -> &Slot<T> {
        &self.first[rustc_hash::FxBuildHasher.hash_one(address) as usize % SLOTS]
    }

    #[inline]
    pub fn get(&self, address: Addr) -> Option<&T> {
        let (own, value) = &**self.slot(address).get()?;
        if *own == address { Some(value) } else { self.later.get(&address) }
    }

    /// Gives the value that is kept, which is another thread's if that came first.
    pub fn insert(&self, address: Addr, value: T) -> &T {
        let mut unplaced = Some(value);
        let place =
            || Box::new((address, unplaced.take().unwrap_or_else(|| unreachable!("it is placed once"))));
        let (own, first) = &**self.slot(address).get_or_init(place);
        match unplaced {
            Some(value) if *own != address => self.later.insert(address, Box::new(value)),
            _ => first,
        }
    }
}
