//! The library's public face.

use crate::analysis::histogram;
use crate::heap;
use crate::model::Image;
use crate::model::hotspot::HotSpot;
use crate::oops::Jvm;
use crate::target::{Locator, Target};
use crate::vm::{Build, Vm};
use crate::{Problems, Result, Text};
use std::path::Path;
use std::sync::Arc;

/// The core file or snapshot of a JVM.
pub struct Dump {
    hotspot: HotSpot,
}

/// Rows, and why they may be incomplete.
#[derive(Debug)]
#[non_exhaustive]
pub struct Answer<T> {
    pub rows: Vec<T>,
    /// Empty if the answer is exact. Otherwise the program would exit with status 3.
    pub problems: Vec<String>,
}

/// The objects of one class.
#[derive(Debug)]
#[non_exhaustive]
pub struct ClassCount {
    /// As `Class.getName` spells it.
    pub class: Text,
    pub instances: u64,
    pub bytes: u64,
}

impl Dump {
    /// Opens a core, which may be compressed. `java_home` is a copy of the JDK that ran, for a core that needs one.
    pub fn open(core: impl AsRef<Path>, java_home: Option<&Path>) -> Result<Self> {
        let locator = Locator { home: java_home.map(Into::into), roots: Vec::new(), anchor: Build::LIBRARY };
        let target = Target::open_core(core.as_ref(), &locator, &())?;
        let build = Arc::new(Build::find(&target)?);
        Ok(Self { hotspot: HotSpot::new(Jvm::new(Vm::new(target, build)?)) })
    }

    /// The JDK's feature release: 8, 17, 25.
    pub fn jdk(&self) -> u32 {
        self.hotspot.jvm.jdk
    }

    /// What `hsinspect CORE histo` counts, largest first.
    pub fn histogram(&self) -> Result<Answer<ClassCount>> {
        let walked = histogram::by_class(&self.hotspot, None, &())?;
        let lines = walked.lines(self.hotspot.objects()?)?.into_iter().filter(|line| line.is_program);
        let rows = lines.map(|line| ClassCount {
            class: line.name,
            instances: line.count.instances,
            bytes: line.count.bytes,
        });
        let problems = Problems::default();
        problems.report_all(self.hotspot.jvm.target.defects());
        problems.report_all(heap::moving_phase(&self.hotspot.jvm)?);
        problems.report_all(self.hotspot.heap()?.stage());
        problems.take_from(self.hotspot.jvm.problems());
        Ok(Answer {
            rows: rows.collect(),
            problems: problems.list().iter().map(ToString::to_string).collect(),
        })
    }
}
