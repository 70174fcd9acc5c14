//! The choice of whether a command also says who keeps its objects alive.

use crate::Harmless;
use crate::command::Context;

/// Below this the whole graph is followed in well under a second.
pub const CHEAP_HEAP: u64 = 256 << 20;

#[derive(clap::Args)]
pub struct Holders {
    /// Say who keeps them alive even in a heap over 256 MB, where that takes longer than the rest
    #[arg(long)]
    holders: bool,
}

impl Holders {
    pub const HINT: &str = "--holders says who keeps them alive.";

    pub fn are_wanted(&self, context: &Context<'_>) -> bool {
        let is_small =
            |counts: Vec<(u64, u64)>| counts.iter().map(|(_, bytes)| bytes).sum::<u64>() <= CHEAP_HEAP;
        self.holders
            || context.image.census().is_some_and(is_small)
            || context.heap().guess().is_some_and(|heap| heap.used() <= CHEAP_HEAP)
    }
}
