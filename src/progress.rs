//! How a long task tells how far it has come.

pub trait Progress: Sync {
    fn begin(&self, task: &'static str, total: u64);
    fn advance(&self, done: u64);
}

/// Tells nobody.
impl Progress for () {
    fn begin(&self, _: &'static str, _: u64) {}
    fn advance(&self, _: u64) {}
}
