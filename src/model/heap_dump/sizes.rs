//! The sizes of a dump's objects, which it does not record.
//!
//! `Unsafe`'s constants tell the header and the size of a reference, unless the dump is redacted. The
//! distances between objects tell them too, and also what the VM has added to a few of the JDK's classes.

use super::classes::{Classes, DumpedClass};
use crate::hprof::{Reader, Survey};
use crate::layout::Placement;
use crate::layout::{BasicType, Packing};
use crate::model::{ClassKind, Field};
use BasicType::{Boolean, Byte, Int, Long, Reference, Short};
use std::collections::BTreeSet;

pub const USUAL: Packing =
    Packing { header: 12, reference: 4, alignment: 8, fills_holes: true, array_start: 8 };
/// The bytes of a header and of a reference, commonest first.
const FORMATS: [(u64, u64); 6] = [(12, 4), (8, 4), (12, 8), (16, 8), (8, 8), (16, 4)];
/// A size that does not fit outweighs some that do.
const WEIGHT_OF_OVERLAP: i64 = 10;
/// The most that the VM adds to a class, beyond what is known here: in fields, and with `@Contended`.
const MOST_HIDDEN: u64 = 16;
const MOST_PADDING: u64 = 640;
const CONTENDED: [&str; 4] = [
    "java/util/concurrent/ConcurrentHashMap$CounterCell",
    "java/util/concurrent/atomic/Striped64$Cell",
    "java/util/concurrent/Exchanger$Node",
    "java/util/concurrent/Exchanger$Slot",
];
/// Some of these classes' fields are `@Contended`, and which varies.
const PARTLY_CONTENDED: [&str; 4] = [
    "java/lang/Thread",
    "java/util/concurrent/ForkJoinPool",
    "java/util/concurrent/ForkJoinPool$WorkQueue",
    "java/util/concurrent/SubmissionPublisher$BufferedSubscription",
];

/// The fields that the VM injects (javaClasses.hpp). Which release it is shows in the class's own fields.
fn injected(class: &DumpedClass) -> &'static [BasicType] {
    match class.internal_name.strip_prefix("java/lang/").unwrap_or_default() {
        "ClassLoader" | "Module" => &[Long],
        "Class" => &[Long, Long, Int, Int, Reference, Reference],
        "String" if class.declares("hashIsZero") => &[Byte],
        "Thread" if class.declares("holder") => &[Long, Int, Short, Boolean],
        "VirtualThread" if class.declares("onWaitingList") => &[Long],
        "StackFrameInfo" => &[Short],
        // From JDK 14 on. The distance between two instances settles it for others.
        "InternalError" => &[Boolean],
        "invoke/MemberName" if class.declares("method") => &[Long],
        "invoke/MemberName" => &[Long, Long, Reference],
        "invoke/ResolvedMethodName" if class.declares("vmholder") => &[Long],
        "invoke/ResolvedMethodName" => &[Long, Reference],
        "invoke/MethodHandleNatives$CallSiteContext" => &[Long, Long],
        "invoke/CallSite" if !class.declares("context") => &[Long, Long],
        _ if class.kind == ClassKind::StackChunk => &[Reference, Byte, Long, Int, Byte],
        _ => &[],
    }
}

fn has_hidden_parts(class: &DumpedClass) -> bool {
    // `Field` is a word larger than its fields in the newest releases.
    !injected(class).is_empty() || is_contended(class) || class.internal_name == "java/lang/reflect/Field"
}

fn is_contended(class: &DumpedClass) -> bool {
    // `Thread` lost its padding when it got a `FieldHolder`.
    CONTENDED.iter().chain(&PARTLY_CONTENDED).any(|name| *name == class.internal_name)
        && !class.declares("holder")
}

/// The size of an instance of each class.
fn laid_out(classes: &Classes, packing: Packing) -> Vec<u64> {
    let mut placements = vec![None::<Placement>; classes.all.len()];
    for index in 0..classes.all.len() {
        let line = std::iter::successors(Some(index), |&index| {
            classes.all[index].superclass.map(|above| above as usize)
        });
        for index in
            line.take_while(|&index| placements[index].is_none()).collect::<Vec<_>>().into_iter().rev()
        {
            let class = &classes.all[index];
            let mut placement = class
                .superclass
                .and_then(|above| placements[above as usize].clone())
                .unwrap_or(packing.empty());
            let is_padded = CONTENDED.contains(&class.internal_name.as_str());
            if is_padded {
                placement = packing.pad(&placement);
            }
            placement = packing.extend(&placement, class.field_types.iter().chain(injected(class)).copied());
            placements[index] = Some(if is_padded { packing.pad(&placement) } else { placement });
        }
    }
    placements.iter().flatten().map(|placement| packing.instance_size(placement)).collect()
}

fn candidates(classes: &Classes, reader: Reader<'_>, survey: &Survey) -> Vec<Packing> {
    let alignment = 1 << survey.id_bits.trailing_zeros().clamp(3, 8);
    // Hidden classes came in the release in which fields began to fill holes.
    let is_new = classes.named("java/lang/invoke/MethodHandles$Lookup$ClassDefiner").is_some()
        || classes.named("java/lang/Record").is_some()
            && classes.named("jdk/internal/misc/ScopedMemoryAccess").is_some();
    let formats = if reader.id_size == 4 { &FORMATS[1..2] } else { &FORMATS[..] };
    let mut all = Vec::new();
    for &(header, reference) in formats {
        for (fills_holes, array_start) in
            [(is_new, reader.id_size as u64), (is_new, 1), (!is_new, reader.id_size as u64)]
        {
            all.push(Packing { header, reference, alignment, fills_holes, array_start });
        }
    }
    all
}

pub fn work_out(classes: &mut Classes, reader: Reader<'_>, survey: &Survey) {
    let constant = |name| {
        let class = classes.named("jdk/internal/misc/Unsafe").or(classes.named("sun/misc/Unsafe"))?;
        let field = Field::named(&class.fields, name, true)?;
        reader.bits(field.offset as usize, field.kind)
    };
    let told = [constant("ARRAY_BYTE_BASE_OFFSET"), constant("ARRAY_OBJECT_INDEX_SCALE")];
    // A mirror has a record elsewhere, so it may lie in a gap.
    let mirrors: BTreeSet<_> = classes.by_id.keys().copied().collect();
    let gaps: Vec<_> = classes
        .all
        .iter()
        .map(|class| {
            let gap = survey
                .tallies
                .get(&(class.id, Reference))
                .filter(|_| !matches!(class.kind, ClassKind::Array(_)))?
                .least_gap;
            Some(
                mirrors
                    .range(gap.after + 1..)
                    .next()
                    .map_or(gap.bytes, |&mirror| gap.bytes.min(mirror - gap.after)),
            )
        })
        .collect();
    let is_plain: Vec<_> =
        (0..gaps.len() as u32).map(|index| !classes.ancestry(index).any(has_hidden_parts)).collect();
    let score = |packing: &Packing| {
        let instances = laid_out(classes, *packing)
            .into_iter()
            .zip(&gaps)
            .zip(&is_plain)
            .filter_map(|((size, gap), &is_plain)| Some((size, gap.filter(|_| is_plain)?)));
        let arrays = survey
            .arrays
            .iter()
            .map(|&(element, length, gap)| (packing.array_size(packing.array(element), length), gap));
        instances
            .chain(arrays)
            .map(|(size, gap)| if size > gap { -WEIGHT_OF_OVERLAP } else { i64::from(size == gap) })
            .sum::<i64>()
    };
    let mut all = candidates(classes, reader, survey);

    if told.iter().all(|constant| constant.is_some_and(|value| value > 0)) {
        let agreeing: Vec<_> = all
            .iter()
            .copied()
            .filter(|it| told == [Some(it.array(Byte).base.into()), Some(it.reference)])
            .collect();
        all = if agreeing.is_empty() { all } else { agreeing };
    }
    let packing = all.into_iter().rev().max_by_key(score).unwrap_or(USUAL);
    let mut sizes = laid_out(classes, packing);
    for (index, size) in sizes.iter_mut().enumerate().filter(|&(index, _)| !is_plain[index]) {
        let is_exact = ![ClassKind::StackChunk, ClassKind::String].contains(&classes.all[index].kind);
        let least = size.saturating_sub(3 * 8);
        // A larger distance has garbage in it.
        let most =
            *size + if classes.ancestry(index as u32).any(is_contended) { MOST_PADDING } else { MOST_HIDDEN };
        *size = gaps[index].filter(|gap| is_exact && (least..=most).contains(gap)).unwrap_or(*size);
    }
    let bare_mirror = sizes[classes.mirror as usize];
    classes.packing = packing;
    for (class, size) in classes.all.iter_mut().zip(sizes) {
        class.instance_size = size;
        // A mirror's static references come first, and then its static primitives.
        let statics = || class.fields.iter().filter(|field| field.is_static && !field.is_injected);
        let references = statics().filter(|field| field.kind == Reference).count() as u64 * packing.reference;
        let largest = statics().map(|field| field.kind.size(1)).max().unwrap_or(1);
        let bytes =
            references.next_multiple_of(largest) + statics().map(|field| field.kind.size(0)).sum::<u64>();
        class.mirror_size =
            if class.id.is_null() { 0 } else { (bare_mirror + bytes).next_multiple_of(packing.alignment) };
    }
}
