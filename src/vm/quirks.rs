//! What differs between releases and leaves no trace in vmStructs. Tests of a JDK's version belong here.

use super::unexported::g1_region::RegionType;
use super::{Build, Structs, Vm};
use crate::{Addr, Harmless, Result};

/// The releases that the tests run, as `corpora/jdks.txt` lists them.
const TESTED: [u32; 15] = [7, 8, 9, 10, 11, 17, 20, 21, 22, 23, 24, 25, 26, 27, 28];

/// What to tell the user of a release that the tests do not run.
pub fn untested_release(build: &Build) -> Option<String> {
    if TESTED.contains(&build.jdk) {
        return None;
    }
    Some(format!(
        "this hsinspect was never tested on JDK {}; its cross-checks apply, but confirm what you act on",
        build.jdk
    ))
}

/// Types and members that were renamed, so that the rest of the code needs one spelling.
const RENAMED: &[(&str, &str)] = &[
    // JDK 8 moved class metadata out of the heap (JEP 122).
    ("instanceKlass", "InstanceKlass"),
    ("arrayKlass", "ArrayKlass"),
    ("objArrayKlass", "ObjArrayKlass"),
    ("constantPoolOopDesc", "ConstantPool"),
    ("methodOopDesc", "Method"),
    ("constMethodOopDesc", "ConstMethod"),
    // JDK 11.
    ("Flag", "JVMFlag"),
    // JDK 12.
    ("ClassLoaderData::_is_anonymous", "ClassLoaderData::_is_unsafe_anonymous"),
    // JDK 14.
    ("markOopDesc", "markWord"),
    // JDK 23 and 24 gave G1's types its prefix.
    ("HeapRegion", "G1HeapRegion"),
    ("HeapRegionType", "G1HeapRegionType"),
    ("HeapRegionManager", "G1HeapRegionManager"),
    // JDK 7 has no underscores in these.
    ("JVMFlag::type", "JVMFlag::_type"),
    ("JVMFlag::name", "JVMFlag::_name"),
    ("JVMFlag::addr", "JVMFlag::_addr"),
    ("JVMFlag::origin", "JVMFlag::_flags"),
    // JDK 15.
    ("SystemDictionary::_well_known_klasses", "vmClasses::_klasses"),
    ("vmSymbols::_symbols[0]", "Symbol::_vm_symbols[0]"),
    // JDK 26.
    ("MetaspaceObj::_shared_metaspace_base", "MetaspaceObj::_aot_metaspace_base"),
    ("MetaspaceObj::_shared_metaspace_top", "MetaspaceObj::_aot_metaspace_top"),
    // JDK 28.
    ("markWord::locked_value", "markWord::fast_locked_value"),
    ("markWord::unlocked_value", "markWord::lock_neutral_value"),
];

pub fn modern_name(mut name: String) -> String {
    for (old, new) in RENAMED {
        if name.strip_prefix(old).is_some_and(|rest| rest.is_empty() || rest.starts_with([':', '['])) {
            name.replace_range(..old.len(), new);
        }
    }
    name
}

/// On JDK 7 a class is an object, and its exported offsets count from the end of that object's header.
pub fn class_bias(structs: &Structs) -> u64 {
    structs.size("klassOopDesc").guess().unwrap_or(0)
}

pub fn member_bias(structs: &Structs, member: &str) -> u64 {
    let is_class = member.split_once("::").is_some_and(|(owner, _)| owner.ends_with("Klass"));
    if is_class { class_bias(structs) } else { 0 }
}

/// JDK 7 does not export the prototype header. It follows the allocation count and the time of the last bulk
/// revocation.
pub fn prototype_offset(structs: &Structs) -> Option<u64> {
    if let Ok(exported) = structs.field("Klass::_prototype_header") {
        return Some(exported.offset);
    }
    let count = structs.field("Klass::_alloc_count").guess()?;
    Some((count.offset + 4).next_multiple_of(8) + 8)
}

/// Up to JDK 8 each of the tables that follow an `InstanceKlass` starts at a multiple of eight bytes.
pub fn class_table_size(build: &Build, bytes: u64) -> u64 {
    if build.jdk <= 8 { bytes.next_multiple_of(8) } else { bytes }
}

/// In a field's access flags, up to JDK 20: it has a generic signature, in an extra slot.
pub const FIELD_HAS_GENERIC_SIGNATURE: u16 = 0x800;

/// The bits of a flag's kind that mark it as a constant of product builds. JDK 23 dropped `notproduct`.
pub fn constant_flag_kinds(build: &Build) -> u64 {
    if build.jdk >= 23 { 0x100 } else { 0x300 }
}

/// JDK 20 took the zero byte out of compressed streams (JDK-8292758).
pub fn stream_excludes_zero(build: &Build) -> bool {
    build.jdk >= 20
}

/// The owner of a monitor whose real owner has not claimed it yet, and of one that is being deflated.
pub const ANONYMOUS_OWNER: u64 = 1;
pub const DEFLATING_OWNERS: [u64; 2] = [2, u64::MAX];

/// JDK 11 names a lambda's class by its address, and earlier ones by its identity hash.
pub fn names_lambdas_by_address(build: &Build) -> bool {
    build.jdk >= 11
}

/// Up to JDK 12 the members of the StringTable and the SymbolTable are in an object, and later they are
/// variables.
pub fn tables_are_objects(build: &Build) -> bool {
    build.jdk <= 12
}

/// Symbols hash their bytes as signed on JDK 7.
pub fn symbol_hash(build: &Build, bytes: &[u8]) -> u32 {
    let widen = |byte: u8| if build.jdk == 7 { byte as i8 as u32 } else { byte.into() };
    bytes.iter().fold(0, |hash: u32, &byte| hash.wrapping_mul(31).wrapping_add(widen(byte)))
}

/// The least that a TLAB keeps free at its end, in bytes: room for a filler. JDK 12 made the smallest filler
/// a plain object, and JDK 24 exports the figure.
pub fn least_tlab_reserve(vm: &Vm) -> u64 {
    let word = vm.word_size();
    let plain_object = 2 * word;
    match vm.global("CollectedHeap::_lab_alignment_reserve") {
        Ok(exported) => exported.wrapping_mul(word),
        Err(_) if vm.jdk <= 11 => (vm.format.size() + 4).next_multiple_of(word),
        Err(_) if plain_object > vm.format.alignment => plain_object,
        Err(_) => 0,
    }
}

/// JDK 7 to 9 do not export a G1 region's type. It lies at a fixed distance from the region's index.
pub fn g1_region_type(vm: &Vm, index_at: Addr) -> Result<RegionType> {
    let read = |offset| vm.memory().u32(index_at + offset);
    Ok(match vm.jdk {
        7 => match (read(4)?, read(96)?) {
            (1, _) => RegionType::StartsHumongous,
            (2, _) => RegionType::ContinuesHumongous,
            (_, 1) => RegionType::Eden,
            (_, 2) => RegionType::Survivor,
            _ => RegionType::Old,
        },
        _ => match read(8)? {
            0 => RegionType::Free,
            2 => RegionType::Eden,
            3 => RegionType::Survivor,
            4 | 12 => RegionType::StartsHumongous,
            5 | 13 => RegionType::ContinuesHumongous,
            _ => RegionType::Old,
        },
    })
}

/// In `instanceKlass::_misc_flags`.
pub const JDK7_ANONYMOUS_CLASS: u64 = 1 << 3;

/// Where the counter of `-XX:hashCode=3` is in the padded structure of this size. JDK 9 made each of its
/// three parts a cache line.
pub fn hash_counter_offset(build: &Build, size: u64) -> u64 {
    if build.jdk <= 8 { 200 } else { size / 3 * 2 }
}

/// JDK 20 made do with one marking bitmap (JDK-8210708), and overwrites dead objects soon after marking.
pub fn g1_has_two_bitmaps(build: &Build) -> bool {
    build.jdk < 20
}

/// JDK 14 let Parallel's idle workers fill shadow regions.
pub fn parallel_has_shadow_regions(build: &Build) -> bool {
    build.jdk >= 14
}

/// JDK 9 added a slot for the mirror of the method's class.
pub fn interpreted_frames_have_a_mirror(build: &Build) -> bool {
    build.jdk >= 9
}

/// Before JDK 24, the offset of an upcall's record in its frame follows the stub's receiver.
pub fn upcall_frame_data(vm: &Vm, blob: Addr) -> Result<u64> {
    let member = match vm.member(blob, "UpcallStub::_frame_data_offset") {
        Ok(exported) => exported,
        Err(_) => blob + vm.structs.size("RuntimeBlob")? + vm.word_size(),
    };
    Ok(vm.memory().u32(member)?.into())
}

/// JDK 22 says of each object that the compiler took apart whether that is certain (JDK-8287061).
pub fn scalar_objects_have_a_flag(build: &Build) -> bool {
    build.jdk >= 22
}

/// JDK 28 gives each such object a further value, for the null marker or the properties of a flat array (JEP
/// 401).
pub fn scalar_objects_have_properties(build: &Build) -> bool {
    build.jdk >= 28
}

/// Where a `ContinuationEntry` keeps its continuation, in bytes.
pub const CONTINUATION_IN_ENTRY: u64 = 16;

/// `FullGCForwarding` keeps the new address as a count of words from the heap's start, so that a compact
/// header's class survives.
pub fn full_collection_encodes_forwarding(build: &Build) -> bool {
    build.jdk >= 24
}

/// Before, Parallel's full collection worked each new address out from its summary data.
pub fn parallel_forwards_in_marks(build: &Build) -> bool {
    build.jdk >= 23
}

/// Before `G1FullCollector`, G1's full collection was Serial's.
pub fn g1_full_collection_has_bitmap(build: &Build) -> bool {
    build.jdk >= 10
}

/// JDK 16 rewrote Metaspace (JEP 387).
pub fn metaspace_is_elastic(build: &Build) -> bool {
    build.jdk >= 16
}

/// How far into a loader's `Metaspace` its two arenas are. JDK 11 put a lock and a type before them.
pub fn words_of_loader_metaspace(build: &Build) -> u64 {
    if build.jdk >= 11 { 4 } else { 2 }
}

/// From JDK 11 Native Memory Tracking counts only the touched part of a stack as committed.
pub fn tracks_touched_stacks(build: &Build) -> bool {
    build.jdk >= 11
}

/// JDK 15 lets a field fill a hole that a superclass has left (JDK-8237767).
pub fn fields_fill_holes(jdk: u32) -> bool {
    jdk >= 15
}

/// JDK 23 aligns an array's elements only to their own size (JDK-8139457).
pub fn arrays_start_at_a_word(jdk: u32) -> bool {
    jdk < 23
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_tested_releases_are_those_that_the_tests_run() {
        let lines = include_str!("../../corpora/jdks.txt").lines().filter(|line| !line.starts_with('#'));
        let listed: Vec<u32> = lines.map(|line| line.split(' ').next().unwrap().parse().unwrap()).collect();
        assert_eq!(listed, super::TESTED);
    }
}
