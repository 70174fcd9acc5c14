//! The histogram by the age in each object's mark word.

use crate::analysis::histogram::{self, Group, Grouping, Histogram};
use crate::model::hotspot::HotSpot;
use crate::model::{Found, ObjectSet, Space};
use crate::oops::Java;
use crate::{Progress, Result};

/// A mark word has four bits for it. The group after those is for an age that is not known.
const AGES: usize = 16;

struct Ages<'a>(Java<'a>);

impl Grouping for Ages<'_> {
    const GROUPS: usize = AGES + 1;

    #[inline]
    fn number(&self, object: &Found<'_>) -> usize {
        let vm = self.0.vm();
        let original = vm.problems().tolerate(self.0.original_mark(object.mark(&vm.format.mark))).flatten();
        original.and_then(|mark| mark.age).map_or(AGES, usize::from)
    }

    fn group(&self, number: usize) -> Group {
        Group::Age((number < AGES).then_some(number as u8))
    }

    fn of_other(&self, _: &Space) -> Group {
        Group::Age(None)
    }
}

pub fn by_age(hotspot: &HotSpot, among: Option<&ObjectSet>, progress: &dyn Progress) -> Result<Histogram> {
    histogram::count(hotspot, among, &Ages(hotspot.jvm.java()?), progress)
}
