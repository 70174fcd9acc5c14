//! `java.lang.Thread`, whose fields have moved between releases.

use super::{Java, Object, Value};
use crate::vm::JavaThread;
use crate::{Addr, Result, Text};

impl<'a> Object<'a> {
    /// The name of a thread or of an enum constant. A subclass's own field of that name is not it.
    pub fn name(self) -> Result<Text> {
        let Some(name) = self.as_jdk_class().child("name")? else { return Ok(Text::default()) };
        match name.array()? {
            // JDK 7 keeps a thread's name in a char[].
            Some((shape, length)) => {
                let bytes = self
                    .java
                    .vm()
                    .memory()
                    .bytes(name.address + shape.offset_of(0), 2 * u64::from(length))?;
                Ok(Text::from_utf16le(&bytes))
            }
            None => self.java.string(name.address),
        }
    }

    /// This object as an instance of its topmost class below `Object`.
    fn as_jdk_class(self) -> Self {
        let below_object = self.class.ancestry().filter(|class| class.parent().is_some()).last();
        Self { class: below_object.unwrap_or(self.class), ..self }
    }

    /// A field of `Thread`. JDK 19 moved those that virtual threads lack to a holder.
    pub fn thread_field(self, name: &str) -> Result<Option<Value>> {
        let thread = self.as_jdk_class();
        let owner = if thread.has(name) { Some(thread) } else { thread.child("holder")? };
        owner.map(|owner| owner.get(name)).transpose()
    }

    /// A thread's thread-local values, each with its key unless that has been collected.
    pub fn thread_locals(self) -> Result<Vec<(Option<Addr>, Object<'a>)>> {
        let mut values = Vec::new();
        for name in ["threadLocals", "inheritableThreadLocals"] {
            let Some(table) =
                self.as_jdk_class().child(name)?.map(|map| map.child("table")).transpose()?.flatten()
            else {
                continue;
            };
            for index in 0..table.length()?.unwrap_or(0) {
                let Some(entry) = self.java.follow(table.element(index)?.reference().unwrap_or_default())?
                else {
                    continue;
                };
                let key = entry.get("referent")?.reference();
                values.extend(entry.child("value")?.map(|value| (key, value)));
            }
        }
        Ok(values)
    }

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

    pub fn thread_id(self) -> Result<i64> {
        self.as_jdk_class().integer("tid")
    }

    /// A thread's name. Virtual threads often have none, so those are named by their id.
    pub fn thread_name(self) -> Result<Text> {
        let name = self.name()?;
        let is_unnamed = name.as_str().is_empty() && self.class.extends("java/lang/BaseVirtualThread");
        Ok(if is_unnamed { format!("VirtualThread[#{}]", self.thread_id()?).into() } else { name })
    }
}

impl<'a> Java<'a> {
    /// The virtual thread whose continuation a thread runs. It is not the current thread for all of that time.
    pub fn carried(self, thread: &JavaThread) -> Result<Option<Object<'a>>> {
        if let Some(mounted) = thread.mounted(self.vm())? {
            return self.follow(mounted);
        }
        if !self.vm().structs.has("JavaThread::_vthread") {
            return Ok(None);
        }
        let Some(carrier) = self.follow(thread.object(self.vm())?)? else { return Ok(None) };
        let Some(continuation) = carrier.as_jdk_class().child("cont")? else { return Ok(None) };
        continuation.virtual_thread()
    }
    pub fn thread_name(self, thread: &JavaThread) -> Result<Text> {
        match self.follow(thread.object(self.vm())?)? {
            Some(object) => object.thread_name(),
            None => Ok(format!("<attaching thread {}>", thread.address).into()),
        }
    }

    /// The name of the thread whose code `thread` is running: the virtual thread that it carries, or itself.
    pub fn running_thread_name(self, thread: &JavaThread) -> Result<Text> {
        match self.carried(thread)? {
            Some(carried) => carried.thread_name(),
            None => self.thread_name(thread),
        }
    }
}
