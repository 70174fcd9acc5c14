//! Seeded properties. Words are built here with literal shifts, so that reader and writer share nothing.

use super::*;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

/// A JDK, a word size, and whether headers are compact.
fn jvm() -> impl Strategy<Value = (u32, u32, bool)> {
    (7..=28u32, any::<bool>(), any::<bool>())
        .prop_map(|(jdk, wide, compact)| (jdk, if wide { 64 } else { 32 }, compact && wide && jdk >= 24))
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), cases: 4096, failure_persistence: None, ..Default::default() })]

    #[test]
    fn the_fields_cover_any_word_exactly((jdk, bits, compact) in jvm(), word: u64) {
        let (format, word) = (MarkFormat::of_jdk(jdk, bits, compact).unwrap(), word >> (64 - bits));
        let (mut top, mut rebuilt) = (bits, 0);
        for field in format.fields(&format.decode(word)) {
            prop_assert_eq!(field.low + field.width, top);
            let stray = format.stray_bits(&format.decode(word)) >> field.low & u64::MAX >> (64 - field.width);
            prop_assert_eq!(stray, if field.name == "unused" { field.value.0 } else { 0 });
            (top, rebuilt) = (field.low, rebuilt | field.value.0 << field.low);
        }
        prop_assert_eq!((top, rebuilt), (0, word));
    }

    #[test]
    fn hash_age_and_class_come_back((jdk, bits, compact) in jvm(), hash in 0..1u32 << 31, age in 0..16u8, class in 1..1u32 << 22) {
        let (hash, shift) = if bits == 32 { (hash >> 6, 7) } else { (hash, if jdk < 24 { 8 } else { 11 }) };
        let word = u64::from(hash) << shift | u64::from(age) << 3 | if compact { u64::from(class) << 42 } else { 0 };
        let format = MarkFormat::of_jdk(jdk, bits, compact).unwrap();
        let states = [(1, Lock::Unlocked, true), (0, Lock::FastLocked, jdk >= 23), (2, Lock::Inflated, compact || jdk >= 27)];
        for (tag, lock, _) in states.into_iter().filter(|state| state.2) {
            let mark = format.decode(word | tag);
            let expected = (lock, Some(hash).filter(|&hash| hash != 0), Some(age), compact.then_some(class), None);
            prop_assert_eq!((mark.lock, mark.hash, mark.age, mark.narrow_class, mark.pointer), expected);
            prop_assert_eq!(format.stray_bits(&mark), 0);
        }
    }

    #[test]
    fn a_bias_holds_only_in_its_epoch(jdk in 7..=17u32, wide: bool, thread in 1..1u64 << 20, epoch in 0..4u64, now in 0..4u64) {
        let (bits, shift) = if wide { (64, 8) } else { (32, 7) };
        let format = MarkFormat::of_jdk(jdk, bits, false).unwrap();
        let mark = format.decode(thread << 11 | epoch << shift | 0b101);
        prop_assert_eq!((mark.lock, mark.pointer, mark.hash), (Lock::Biased, Some(thread << 11), None));
        prop_assert_eq!(mark.bias_is_valid(&format.decode(now << shift | 0b101)), epoch == now);
        prop_assert!(!mark.bias_is_valid(&format.decode(1)));
    }

    #[test]
    fn a_displaced_word_is_only_a_pointer(jdk in 7..=22u32, address in 1..1u64 << 44) {
        let format = MarkFormat::of_jdk(jdk, 64, false).unwrap();
        for (tag, lock) in [(0, Lock::StackLocked), (2, Lock::Inflated), (3, Lock::Marked)] {
            let mark = format.decode(address << 3 | tag);
            prop_assert_eq!((mark.lock, mark.pointer, mark.hash, mark.age), (lock, Some(address << 3), None, None));
        }
    }

    #[test]
    fn the_quick_test_agrees_with_decoding((jdk, bits, compact) in jvm(), word: u64, keep: u64) {
        let (format, word) = (MarkFormat::of_jdk(jdk, bits, compact).unwrap(), (word & keep & 0xffff_fc00_0000_087f) >> (64 - bits));
        let word = word ^ format.stray_bits(&format.decode(word));
        let mark = format.decode(word);
        prop_assert_eq!(format.plain_age(word), mark.age.filter(|_| mark.lock == Lock::Unlocked && mark.hash.is_none()));
    }
}

#[test]
fn a_layout_helper_gives_the_shape() {
    let ints = ArrayShape { element: BasicType::Int, base: 16, log2_element_size: 2 };
    assert_eq!(Shape::from_layout_helper(0xc010_0a02_u32 as i32), Some(Shape::Array(ints)));
    assert_eq!(Shape::from_layout_helper(113), Some(Shape::Instance { size: 112 }));
    assert_eq!(Shape::from_layout_helper(0), None);
}

#[test]
fn an_unknown_jdk_is_refused_by_name() {
    assert!(MarkFormat::of_jdk(29, 64, false).unwrap_err().to_string().contains("JDK 29"));
}

#[test]
fn a_zero_hash_is_replaced() {
    assert_eq!(MarkFormat::of_jdk(8, 64, false).unwrap().identity_hash(1 << 31), 0xbad);
    assert_eq!(MarkFormat::of_jdk(8, 32, false).unwrap().identity_hash(1 << 25 | 7), 7);
}
