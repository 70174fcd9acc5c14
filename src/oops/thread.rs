//! Which virtual thread a carrier runs.

use super::{Java, Object};
use crate::Result;
use crate::vm::JavaThread;

impl Object<'_> {
    /// The virtual thread that a `Continuation` runs. Its task is an object that has captured the thread.
    pub fn virtual_thread(self) -> Result<Option<Self>> {
        let Some(task) = self.child("target")? else { return Ok(None) };
        for (_, field) in task.class.instance_fields()? {
            let captured = self.java.follow(task.read(field)?.reference().unwrap_or_default())?;
            if captured.is_some_and(|object| object.class.is("java/lang/VirtualThread")) {
                return Ok(captured);
            }
        }
        Ok(None)
    }
}

impl<'a> Java<'a> {
    /// The virtual thread whose continuation a thread runs. It is not the current thread for all of that
    /// time.
    pub fn carried(self, thread: &JavaThread) -> Result<Option<Object<'a>>> {
        if let Some(mounted) = thread.mounted(self.vm())? {
            return self.follow(mounted);
        }
        if !self.vm().structs.has("JavaThread::_vthread") {
            return Ok(None);
        }
        let Some(carrier) = self.follow(thread.object(self.vm())?)? else { return Ok(None) };
        // A subclass may have a field of the same name.
        let as_thread = Object { class: self.classes.well_known("Thread")?, ..carrier };
        let Some(continuation) = as_thread.child("cont")? else { return Ok(None) };
        continuation.virtual_thread()
    }
}
