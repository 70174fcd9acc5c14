//! What the VM thread is doing: `VMThread` and `SafepointSynchronize`, in runtime/safepoint.hpp.
//!
//! The event log has a line before each operation and one after it. Only a symbol names the safepoint's
//! state, which is needed for the periodic safepoints of old releases, since those have no operation.

use super::event_logs::Event;
use crate::vm::Vm;
use crate::{Harmless, Text};

/// `SafepointSynchronize::_synchronizing`.
const SYNCHRONIZING: u32 = 1;
const OPERATION: &str = "VM operation: ";

pub struct Operation {
    /// As in `GenCollectFull`, with its cause where the JVM gives one.
    pub name: Text,
    /// In seconds from the JVM's start.
    pub start: f64,
}

impl Operation {
    /// The outermost one that has begun and not ended.
    pub fn under_way(events: &[Event]) -> Option<Self> {
        let mut open = Vec::new();
        for event in events.iter().filter(|event| event.message.as_str().starts_with("Executing")) {
            match event.message.as_str().split_once(OPERATION) {
                Some((_, name)) if name.ends_with(" done") => _ = open.pop(),
                Some((_, name)) => open.push(Self { name: name.into(), start: event.time }),
                None => {}
            }
        }
        open.into_iter().next()
    }
}

impl Vm {
    /// Whether threads are being brought to a safepoint. `None` if libjvm's symbols are not here.
    pub fn is_synchronizing(&self) -> Option<bool> {
        let state = self.private_symbol("_ZN20SafepointSynchronize6_stateE")?.start;
        Some(self.memory().u32(state).guess()? == SYNCHRONIZING)
    }
}
